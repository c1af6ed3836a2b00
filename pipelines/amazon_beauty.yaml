# Amazon Beauty reviews, with the columns user_id, item_id, timestamp and category_id. No labels.
#   tfattnrec pipeline run events.csv --config pipelines/amazon_beauty.yaml --root runs/beauty
model: din
item_features: [category_id]
negatives: 1
negative_sampling: popularity

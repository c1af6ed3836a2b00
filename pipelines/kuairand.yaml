# KuaiRand impressions, with the columns user_id, item_id, timestamp, click, category_id and tab.
#   tfattnrec pipeline run impressions.csv --config pipelines/kuairand.yaml --root runs/kuairand
model: din
label: click
item_features: [category_id]
features: [tab]

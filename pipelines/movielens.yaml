# MovieLens ratings, with the columns user_id, item_id, rating and timestamp.
#   tfattnrec pipeline run ratings.csv --config pipelines/movielens.yaml --root runs/movielens
model: din
label: rating>=4

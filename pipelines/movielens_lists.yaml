# Lists of unseen films from MovieLens ratings, each of which counts as a click.
#   tfattnrec pipeline run ratings.csv --config pipelines/movielens_lists.yaml --root runs/lists
model: acf
label: none
split: leave-one-out
exclude_seen: true

# Click sessions, with the columns session_id, position and item_id, such as Yoochoose or Diginetica.
#   tfattnrec pipeline run train.csv --test test.csv --config pipelines/sessions.yaml --root runs/sessions
model: stamp
time: position

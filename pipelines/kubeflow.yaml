# Impressions on a Kubeflow cluster. Paths start at the volume's mount, which here is the root.
#   tfattnrec pipeline compile --config pipelines/kubeflow.yaml --output clicks.yaml
model: din
data: logs/clicks # A folder with a file for each day.
window: 14
label: clicked
item_features: [category]
pipeline:
  min_auc: 0.6
  kubeflow:
    image: registry.example.com/tfattnrec:gpu
    root: /mnt/tfattnrec
    volume: tfattnrec
    cpu: 2
    memory: 8Gi
    trainer_memory: 16Gi
    gpus: 1
    retries: 1
    # For MySQL in place of SQLite on the volume:
    # metadata: mysql://tfx@mysql.example.com/clicks
    # secrets: {MYSQL_PWD: metadata-store/password}

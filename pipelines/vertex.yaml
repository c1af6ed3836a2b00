# Impressions on Vertex AI Pipelines.
#   tfattnrec pipeline compile --config pipelines/vertex.yaml --output clicks.json
model: din
data: gs://example-logs/clicks
window: 14
label: clicked
item_features: [category]
pipeline:
  kubeflow:
    target: vertex
    image: registry.example.com/tfattnrec:gpu
    root: gs://example-models/clicks
    trainer_cpu: 8
    trainer_memory: 30G
    gpus: 1
    gpu_type: NVIDIA_TESLA_T4

user: auto
item: item_id
time: auto
session: auto
label: auto
slot: null
item_features: []
user_features: []
features: []
candidate_features: []
history_features: []
history_length: 4
split:
- 0.8
- 0.1
- 0.1
max_validation: 10000
min_count: 2
hash_buckets: {}
negatives: 4
negative_sampling: uniform
k:
- 10
- 20
exclude_seen: null
test_negatives: 0
seed: 0
version: 1
model: acf
task: pairwise
data: null
validation: null
test: null
items: null
users: null
epochs: 3
patience: 3
batch_size: 16
learning_rate: null
options:
  embedding_dim: 2
  attention_units:
  - 2
  id_dropout: 0.1
  regularization: 0.0002
  user_embedding: true
  loss: bpr
  attention: additive
  component_attention: additive
  attend_by: uvpx
  value: auxiliary
pipeline:
  min_auc: 0.5
  max_auc_drop: 0.01
  min_ndcg: 0.0
  max_ndcg_drop: 0.05
  beam_args: []

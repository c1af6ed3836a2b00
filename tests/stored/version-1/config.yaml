user: auto
item: item_id
time: auto
session: auto
label: rating>=4
item_features:
- name: category
  type: null
  width: null
- name: tags
  type: null
  width: null
- name: price
  type: null
  width: null
- name: look
  type: null
  width: null
user_features:
- name: age_group
  type: null
  width: null
features:
- name: device
  type: null
  width: null
- name: battery
  type: null
  width: null
candidate_features:
- name: slot
  type: null
  width: null
history_features:
- name: dwell
  type: null
  width: null
history_length: 50
split:
- 0.8
- 0.1
- 0.1
min_count: 2
hash_buckets:
  tags: 4
negatives: 4
negative_sampling: uniform
seed: 0
version: 1
model: din
task: ranking
data: null
validation: null
test: null
items: null
users: null
epochs: 2
patience: 3
batch_size: null
learning_rate: null
options:
  embedding_dim: 2
  hidden_units:
  - 4
  attention_units:
  - 3
  id_dropout: 0.1
  regularization: 0.1
  user_embedding: false
  label_dropout: 0.15
  user_dropout: 0.1
  activation: dice
  dropout: 0.0
  softmax: false
pipeline:
  min_auc: 0.5
  max_auc_drop: 0.01
  beam_args: []

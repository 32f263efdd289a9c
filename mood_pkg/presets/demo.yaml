# The whole study on drawn faces, with networks narrow enough for a laptop.
data:
  corpus: corpora/Aff-Wild2
  size: 32
  shards: 2
clips:
  s: 16
network:
  width: 8
  dropout: 0.2
training:
  epochs: 3
  batch_size: 32
  learning_rate: 2.5e-3
siamese:
  images: corpora/AffectNet
  encoder: small
  size: 48
  epochs: 16
  batch_size: 64
  test_pairs: 4000
sweep:
  seeds: [0]
valence:
  corpus: corpora/RECOLA
  cropped: true # the drawn videos show only a face, so no detector is needed
  cnn:
    size: 32
    width: 16
    epochs: 6
    learning_rate: 1.0e-2
    decay_every: 5
    dropout: 0.2
  svr:
    features: [4, 8, 16, 32, 64]
    cost: [0.1, 1]
    gamma: [0.5]
    search_rows: 400
    fit_rows: 1500
    delays: [0, 0.4, 0.8]
resources:
  gpu_jobs:
    threads: 1
  cpu_jobs:
    threads: 1

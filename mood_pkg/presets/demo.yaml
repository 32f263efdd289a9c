# The whole study on drawn faces, with networks narrow enough for a laptop.
data:
  corpus: corpora/Aff-Wild2
  size: 32
  shards: 2
clips:
  s: 8
network:
  width: 8
  dropout: 0.2
training:
  epochs: 6
  batch_size: 32
  learning_rate: 2.0e-3
  decay_every: 5
siamese:
  images: corpora/AffectNet
  encoder: small
  size: 48
  epochs: 12
  batch_size: 64
  test_pairs: 4000
sweep:
  seeds: [0]
resources:
  gpu_jobs:
    threads: 1
  cpu_jobs:
    threads: 1

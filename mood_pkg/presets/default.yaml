# List here only what differs from the defaults, which `mood settings` prints with advice.
data:
  # An unpacked Aff-Wild2 or CREMA-D folder, or a manifest (CSV) of your own videos.
  corpus: null
siamese:
  # An unpacked AffectNet, or folders <split>/<emotion>/*. Without it, models that need Δ are left out.
  images: null
resources:
  # For SLURM.
  account: null
  gpu_jobs:
    partition: null
  cpu_jobs:
    partition: null

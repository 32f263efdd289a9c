# For preemptible partitions: trainings go through submitit, which checkpoints and requeues them,
# and the plugin submits the rest. Partition, account, GPUs, memory and time are set under
# `resources` in the study's config.yaml.
executor: slurm
# Trainings in the queue at once. Each has an idle launcher beside the driver, so keep
# `local-cores` and `jobs` above it.
resources:
  launchers: 48
local-cores: 52
jobs: 100
scheduler: greedy
keep-going: true
rerun-incomplete: true
show-failed-logs: true
retries: 2
latency-wait: 60
# With sacct, the driver hangs on a job that someone else has cancelled.
slurm-status-command: squeue

# Snakemake's plugin submits every job. Partition, account, GPUs, memory and time are set
# under `resources` in the study's config.yaml.
executor: slurm
jobs: 100
local-cores: 2
scheduler: greedy
keep-going: true
rerun-incomplete: true
show-failed-logs: true
# A training that meets its time limit, or is preempted, resumes in the next try.
retries: 5
latency-wait: 60
# With sacct, the driver hangs on a job that someone else has cancelled.
slurm-status-command: squeue

# This machine. Threads and GPUs are set under `resources` in the study's config.yaml.
cores: all
scheduler: greedy
keep-going: true
rerun-incomplete: true
show-failed-logs: true

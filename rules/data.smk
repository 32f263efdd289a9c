# From the corpus to frames and clips.


# Compute nodes are often offline, so weights are fetched here first.
rule fetch_detector:
    input:
        planned("work/weights/{key}.onnx"),
    output:
        "work/weights/{key}.onnx",
    log:
        "logs/weights/{key}.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# The frames of some tracks, as uint8.
rule shard:
    input:
        planned("work/shards/{shard}-{key}.h5"),
    output:
        "work/shards/{shard}-{key}.h5",
    log:
        "logs/shards/{shard}-{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# Each clip's frames, mood and split. Trainings reach the shards through it.
rule index:
    input:
        planned("work/index/n{n}-t{t}-s{s}-{key}.h5"),
    output:
        "work/index/n{n}-t{t}-s{s}-{key}.h5",
    log:
        "logs/index/n{n}-t{t}-s{s}-{key}.log",
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# What the study got from the corpus, and what it left out.
rule summary:
    input:
        planned("results/data/summary.json"),
    output:
        "results/data/summary.json",
        "results/data/tracks.csv",
        "results/data/left_out.csv",
    log:
        "logs/data/summary.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"

# The second paper: from recordings to a rating for every frame.


# Grey faces and sound, on one clock.
rule recordings:
    input:
        planned("work/valence/recordings-{shard}-{key}.h5"),
    output:
        "work/valence/recordings-{shard}-{key}.h5",
    log:
        "logs/valence/recordings-{shard}-{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# MFCC, LBP-TOP and Gabor energy.
rule descriptors:
    input:
        planned("work/valence/descriptors-{key}.h5"),
    output:
        "work/valence/descriptors-{key}.h5",
    log:
        "logs/valence/descriptors-{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# The video or the sound CNN.
rule stream:
    input:
        planned("results/valence/{stream}-cnn/metrics.json"),
    output:
        "results/valence/{stream}-cnn/metrics.json",
        "results/valence/{stream}-cnn/weights.safetensors",
    log:
        "logs/valence/{stream}-cnn.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    shell:
        "{TRAIN} {input[0]:q} > {log:q} 2>&1"


# Both CNNs' features of every frame.
rule features:
    input:
        planned("work/valence/features-{key}.h5"),
    output:
        "work/valence/features-{key}.h5",
    log:
        "logs/valence/features-{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# mRMR and SVR for one row of the table.
rule fit:
    input:
        planned("results/valence/{protocol}/{row}.json"),
    output:
        "results/valence/{protocol}/{row}.json",
        "results/valence/{protocol}/{row}.csv",
    log:
        "logs/valence/{protocol}/{row}.log",
    wildcard_constraints:
        protocol="independent|paper",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# The second paper's Table I.
rule valence_table:
    input:
        planned("results/tables/valence.json"),
    output:
        "results/tables/valence.json",
        "results/tables/valence.csv",
        "results/tables/valence.md",
        "results/tables/valence.tex",
    log:
        "logs/tables/valence.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


if SUBMITIT:

    localrules:
        stream,

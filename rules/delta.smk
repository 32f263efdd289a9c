# From face images to each clip's Δ.


# A timm model's pretrained weights.
rule fetch_encoder:
    input:
        planned("work/weights/{key}.safetensors"),
    output:
        "work/weights/{key}.safetensors",
    log:
        "logs/weights/{key}.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# The face images, aligned, in one file.
rule faces:
    input:
        planned("work/faces/{key}.h5"),
    output:
        "work/faces/{key}.h5",
    log:
        "logs/faces/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# The network that tells whether two faces show a similar expression.
rule siamese:
    input:
        planned("results/siamese/metrics.json"),
    output:
        "results/siamese/metrics.json",
        "results/siamese/weights.safetensors",
    log:
        "logs/siamese.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    shell:
        "{TRAIN} {input[0]:q} > {log:q} 2>&1"


# A shard's frames through the encoder, once for the whole sweep.
rule embed:
    input:
        planned("work/embeddings/{base}/{key}.h5"),
    output:
        "work/embeddings/{base}/{key}.h5",
    log:
        "logs/embeddings/{base}/{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# Δ for every clip of one setting.
rule delta:
    input:
        planned("work/delta/n{n}-t{t}-s{s}-{key}.h5"),
    output:
        "work/delta/n{n}-t{t}-s{s}-{key}.h5",
    log:
        "logs/delta/n{n}-t{t}-s{s}-{key}.log",
    resources:
        **ON_CPU,
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# How well Δ agrees with Δ_GT.
rule agreement:
    input:
        planned("results/data/agreement.json"),
    output:
        "results/data/agreement.json",
    log:
        "logs/data/agreement.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"

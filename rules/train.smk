# The mood models. `sweep` holds the settings of a user's own table, and `fold` a fold.

RUN = "runs/{model}/n{n}-t{t}-{backbone}/delta-{delta}{sweep}/seed{seed}{fold}"
STUDENT = RUN.replace("{model}", "TS-Net").replace("{sweep}", "-T{T}-alpha{alpha}{sweep}")
RUN_FILES = "metrics.json", "predictions.csv", "weights.safetensors", "logits.safetensors"


wildcard_constraints:
    model="ResMood|ResMoodEmo",
    backbone=r"\w+",
    delta="none|siamese|gt|shuffled",
    T=r"[\d.]+(e[+-]\d+)?",
    alpha=r"[\d.]+(e[+-]\d+)?",
    sweep=r"(\+[^/]+)?",
    seed=r"\d+",
    fold=r"(-fold\d+)?",


# ResMood or ResMoodEmo.
rule train:
    input:
        planned(f"results/{RUN}/metrics.json"),
    output:
        [f"results/{RUN}/{name}" for name in RUN_FILES],
    log:
        f"logs/{RUN}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    shell:
        "{TRAIN} {input[0]:q} > {log:q} 2>&1"


# TS-Net's student.
rule distil:
    input:
        planned(f"results/{STUDENT}/metrics.json"),
    output:
        [f"results/{STUDENT}/{name}" for name in RUN_FILES],
    log:
        f"logs/{STUDENT}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    shell:
        "{TRAIN} {input[0]:q} > {log:q} 2>&1"


if SUBMITIT:

    localrules:
        siamese,
        train,
        distil,

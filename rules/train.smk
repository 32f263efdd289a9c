# The mood models. `run` holds a run's target, inputs, backbone, objective, seed and fold. Short runs
# share a job; each still has its own folder, key and checkpoints.


rule train:
    """A network that learns from labels: ResMood, or with Δ, ResMoodEmo."""
    input:
        index_file=made_by("index"),
        delta_file=made_by("delta"),
        face_features=made_by("face_features"),
        voice_features=made_by("voice_features"),
        published=made_by("fetch_encoder"),
        crops=made_by("crops"),
    output:
        touch("work/runs/{key}/train.done"),
    log:
        "logs/train/{key}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    params:
        run=planned("run"),
        about=planned("about"),
        folders=job_folders,
    shell:
        "{TRAIN} {params.folders} > {log} 2>&1"


rule distil:
    """A student, such as TS-Net's, that also learns from a trained teacher."""
    input:
        index_file=made_by("index"),
        teacher=made_by("train"),
        face_features=made_by("face_features"),
        voice_features=made_by("voice_features"),
        published=made_by("fetch_encoder"),
        crops=made_by("crops"),
    output:
        touch("work/runs/{key}/distil.done"),
    log:
        "logs/distil/{key}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    params:
        run=planned("run"),
        about=planned("about"),
        folders=job_folders,
    shell:
        "{TRAIN} {params.folders} > {log} 2>&1"


rule refit:
    """After cross-validation, the best of the runs once more, on everybody."""
    input:
        runs=made_by("train", "distil"),
        index_files=made_by("index"),
        delta_files=made_by("delta"),
        face_features=made_by("face_features"),
        voice_features=made_by("voice_features"),
        published=made_by("fetch_encoder"),
        crops=made_by("crops"),
    output:
        touch("work/runs/{key}/refit.done"),
    log:
        "logs/refit/{key}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    shell:
        "{TRAIN} work/runs/{wildcards.key} > {log} 2>&1"


if SUBMITIT:

    localrules:
        siamese,
        train,
        distil,
        refit,

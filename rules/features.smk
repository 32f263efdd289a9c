# Pretrained encoders, and their features of faces and sound. A whole sweep shares them.


rule fetch_encoder:
    """Compute nodes are often offline, so a pretrained encoder is fetched here first."""
    output:
        touch("work/weights/{key}/fetch_encoder.done"),
    log:
        "logs/fetch_encoder/{key}.log",
    localrule: True
    params:
        kind=planned("kind"),
        name=planned("name"),
        given=planned("given"),
    shell:
        "{MAKE} work/weights/{wildcards.key} > {log} 2>&1"


rule face_features:
    """A shard's frames through a frozen backbone, but for those that an earlier job encoded."""
    input:
        shard=made_by("shard"),
        encoder=made_by("fetch_encoder"),
        earlier=made_by("face_features"),
    output:
        touch("work/features/{key}/face_features.done"),
    log:
        "logs/face_features/{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    params:
        frames=planned("frames"),
        size=planned("size"),
        precision=planned("precision"),
        folders=job_folders,
    shell:
        "{MAKE} {params.folders} > {log} 2>&1"


rule crops:
    """The faces that clips need, at the size of a pretrained backbone that learns."""
    input:
        shard=made_by("shard"),
        backbone=made_by("fetch_encoder"),
        earlier=made_by("crops"),
    output:
        touch("work/crops/{key}/crops.done"),
    log:
        "logs/crops/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    params:
        frames=planned("frames"),
        size=planned("size"),
        folders=job_folders,
    shell:
        "{MAKE} {params.folders} > {log} 2>&1"


rule voice_features:
    """The sound of a shard's tracks through a frozen speech encoder."""
    input:
        encoder=made_by("fetch_encoder"),
    output:
        touch("work/features/{key}/voice_features.done"),
    log:
        "logs/voice_features/{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    params:
        sources=planned("sources"),
        precision=planned("precision"),
        folders=job_folders,
    shell:
        "{MAKE} {params.folders} > {log} 2>&1"

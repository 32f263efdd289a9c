# From face images to each clip's Δ. With siamese.trained, a copy of that network stands in for
# the result of `rule siamese`.


rule faces:
    """The face images, aligned, in one file."""
    output:
        touch("work/faces/{key}/faces.done"),
    log:
        "logs/faces/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    params:
        fingerprint=planned("fingerprint"),
        size=planned("size"),
        template=planned("template"),
    shell:
        "{MAKE} work/faces/{wildcards.key} > {log} 2>&1"


rule image_features:
    """Or else their features, for a Siamese network on the frozen backbone."""
    input:
        encoder=made_by("fetch_encoder"),
    output:
        touch("work/faces/{key}/image_features.done"),
    log:
        "logs/image_features/{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    params:
        fingerprint=planned("fingerprint"),
        size=planned("size"),
        precision=planned("precision"),
        template=planned("template"),
    shell:
        "{MAKE} work/faces/{wildcards.key} > {log} 2>&1"


rule siamese:
    """The network that tells whether two faces show a similar expression."""
    input:
        faces=made_by("faces", "image_features"),
        published=made_by("fetch_encoder"),
    output:
        touch("work/runs/{key}/siamese.done"),
    log:
        "logs/siamese/{key}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    params:
        recipe=planned("recipe"),
        about=planned("about"),
    shell:
        "{TRAIN} work/runs/{wildcards.key} > {log} 2>&1"


rule embed:
    """A shard's frames through the Siamese encoder, but for those that an earlier job embedded."""
    input:
        shard=made_by("shard"),
        siamese=made_by("siamese"),
        earlier=made_by("embed"),
    output:
        touch("work/embeddings/{key}/embed.done"),
    log:
        "logs/embed/{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    params:
        frames=planned("frames"),
    shell:
        "{MAKE} work/embeddings/{wildcards.key} > {log} 2>&1"


rule delta:
    """Δ for every clip of an index."""
    input:
        index_file=made_by("index"),
        embeddings=made_by("embed", "face_features"),
        encoder=made_by("fetch_encoder"),
        siamese=made_by("siamese"),
    output:
        touch("work/delta/{key}/delta.done"),
    log:
        "logs/delta/{key}.log",
    resources:
        **ON_CPU,
    params:
        folders=job_folders,
    shell:
        "{MAKE} {params.folders} > {log} 2>&1"


rule agreement:
    """How well Δ agrees with Δ_GT."""
    input:
        index_file=made_by("index"),
        delta_file=made_by("delta"),
    output:
        touch("work/summaries/{key}/agreement.done"),
    log:
        "logs/agreement/{key}.log",
    localrule: True
    params:
        labels=planned("labels"),
        synthetic=planned("synthetic"),
    shell:
        "{MAKE} work/summaries/{wildcards.key} > {log} 2>&1"

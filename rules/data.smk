# From the corpus to frames and clips.


rule fetch_detector:
    """Compute nodes are often offline, so the face detector is fetched here first."""
    output:
        touch("work/weights/{key}/fetch_detector.done"),
    log:
        "logs/fetch_detector/{key}.log",
    localrule: True
    params:
        checksum=planned("checksum"),
    shell:
        "{MAKE} work/weights/{wildcards.key} > {log} 2>&1"


rule shard:
    """The aligned faces of some tracks, as uint8. Sources are keyed by their content."""
    input:
        detector=made_by("fetch_detector"),
    output:
        touch("work/shards/{key}/shard.done"),
    log:
        "logs/shard/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    params:
        sources=planned("sources"),
        size=planned("size"),
        template=planned("template"),
    shell:
        "{MAKE} work/shards/{wildcards.key} > {log} 2>&1"


rule index:
    """Each clip's frames, class and split. Trainings reach the shards through it."""
    input:
        shards=made_by("shard"),
    output:
        touch("work/index/{key}/index.done"),
    log:
        "logs/index/{key}.log",
    resources:
        **ON_CPU,
    params:
        labels=planned("labels"),
        classes=planned("classes"),
        clips=planned("clips"),
        fps=planned("fps"),
        only_true_delta=planned("only_true_delta"),
        split_kind=planned("split_kind"),
        folders=job_folders,
    shell:
        "{MAKE} {params.folders} > {log} 2>&1"


rule summary:
    """What the study got from the corpus, and what it left out."""
    input:
        shards=made_by("shard"),
        faces=made_by("faces", "image_features"),
    output:
        touch("work/summaries/{key}/summary.done"),
    log:
        "logs/summary/{key}.log",
    localrule: True
    params:
        labels=planned("labels"),
        corpus=planned("corpus"),
        classes=planned("classes"),
        synthetic=planned("synthetic"),
        settings=planned("settings"),
        fps=planned("fps"),
        problems=planned("problems"),
        columns=planned("columns"),
    shell:
        "{MAKE} work/summaries/{wildcards.key} > {log} 2>&1"

# The second paper: from recordings to a rating for every frame.


rule recordings:
    """Grey faces and sound, on one clock."""
    input:
        detector=made_by("fetch_detector"),
    output:
        touch("work/recordings/{key}/recordings.done"),
    log:
        "logs/recordings/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    params:
        sources=planned("sources"),
        size=planned("size"),
        template=planned("template"),
    shell:
        "{MAKE} work/recordings/{wildcards.key} > {log} 2>&1"


rule descriptors:
    """MFCC, LBP-TOP and Gabor energy."""
    input:
        shard=made_by("recordings"),
    output:
        touch("work/features/{key}/descriptors.done"),
    log:
        "logs/descriptors/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    shell:
        "{MAKE} work/features/{wildcards.key} > {log} 2>&1"


rule stream:
    """The video or the sound CNN. It sees nothing of the test subjects'."""
    input:
        shards=made_by("recordings"),
    output:
        touch("work/runs/{key}/stream.done"),
    log:
        "logs/stream/{key}.log",
    threads: TRAINER_THREADS
    resources:
        **ON_TRAINER,
    params:
        stream=planned("stream"),
        settings=planned("settings"),
        labels=planned("labels"),
        about=planned("about"),
    shell:
        "{TRAIN} work/runs/{wildcards.key} > {log} 2>&1"


rule features:
    """Both CNNs' features of every frame."""
    input:
        shard=made_by("recordings"),
        networks=made_by("stream"),
    output:
        touch("work/features/{key}/features.done"),
    log:
        "logs/features/{key}.log",
    threads: GPU["threads"]
    resources:
        **ON_GPU,
    params:
        settings=planned("settings"),
    shell:
        "{MAKE} work/features/{wildcards.key} > {log} 2>&1"


rule fit:
    """mRMR and SVR for one row of the table. Short fits share a job."""
    input:
        stores=made_by("descriptors", "features"),
    output:
        touch("work/fits/{key}/fit.done"),
    log:
        "logs/fit/{key}.log",
    threads: CPU["threads"]
    resources:
        **ON_CPU,
    params:
        name=planned("name"),
        kinds=planned("kinds"),
        protocol=planned("protocol"),
        method=planned("method"),
        settings=planned("settings"),
        labels=planned("labels"),
        synthetic=planned("synthetic"),
        folders=job_folders,
    shell:
        "{MAKE} {params.folders} > {log} 2>&1"


rule valence_table:
    """The second paper's Table I."""
    input:
        fits=made_by("fit"),
        shards=made_by("recordings"),
    output:
        touch("work/tables/{key}/valence_table.done"),
    log:
        "logs/valence_table/{key}.log",
    localrule: True
    params:
        rows=planned("rows"),
        dimension=planned("dimension"),
        corpus=planned("corpus"),
        labels=planned("labels"),
        synthetic=planned("synthetic"),
        caveats=planned("caveats"),
        problems=planned("problems"),
    shell:
        "{MAKE} work/tables/{wildcards.key} > {log} 2>&1"


rule valence_headline:
    """The one score of a study that has no mood corpus."""
    input:
        fit=made_by("fit"),
    output:
        touch("work/tables/{key}/valence_headline.done"),
    log:
        "logs/valence_headline/{key}.log",
    localrule: True
    params:
        model=planned("model"),
        synthetic=planned("synthetic"),
    shell:
        "{MAKE} work/tables/{wildcards.key} > {log} 2>&1"


if SUBMITIT:

    localrules:
        stream,

# The models for `mood predict`, the report, and results/.

from mood_pkg.experiments.workflow import TARGETS


rule export:
    """The mood model with the best validation score."""
    input:
        runs=made_by("train", "distil", "refit"),
        encoders=made_by("fetch_encoder"),
        headline=made_by("headline"),
        siamese=made_by("siamese"),
        detector=made_by("fetch_detector"),
    output:
        touch("work/models/{key}/export.done"),
    log:
        "logs/export/{key}.log",
    localrule: True
    params:
        rates=planned("rates"),
        framing=planned("framing"),
    shell:
        "{MAKE} work/models/{wildcards.key} > {log} 2>&1"


rule export_valence:
    """Both CNNs, and a regressor each for recordings with and without sound."""
    input:
        fits=made_by("fit"),
        networks=made_by("stream"),
        detector=made_by("fetch_detector"),
    output:
        touch("work/models/{key}/export_valence.done"),
    log:
        "logs/export_valence/{key}.log",
    localrule: True
    params:
        framing=planned("framing"),
        about=planned("about"),
    shell:
        "{MAKE} work/models/{wildcards.key} > {log} 2>&1"


rule html_report:
    """Everything, in one page."""
    input:
        tables=made_by("table", "valence_table"),
        data=made_by("summary", "agreement", "headline", "valence_headline"),
        details=made_by("train", "distil", "stream", "fit"),
        siamese=made_by("siamese"),
        shards=made_by("shard"),
    output:
        touch("work/reports/{key}/html_report.done"),
    log:
        "logs/html_report/{key}.log",
    localrule: True
    params:
        settings=planned("settings"),
    shell:
        "{MAKE} work/reports/{wildcards.key} > {log} 2>&1"


rule publish:
    """Copy every finished result to results/, and take out the copies that are out of date."""
    input:
        results=lambda wildcards: waiting_for(study.driver.flags(study.driver.requested)),
    output:
        touch("work/published"),
    localrule: True
    shell:
        "{PUBLISH}"


rule published_file:
    """Lets any one file of results/ be asked for."""
    input:
        lambda wildcards: rules.publish.output if study.driver.must_publish else [],
    output:
        "results/{file}",
    localrule: True
    shell:
        "{PUBLISH}"


# Each paper, and each of the mood paper's tables, is a target. `publish` waits for its jobs.
for name in TARGETS:

    rule:
        name:
            name
        input:
            rules.publish.output,
        localrule: True

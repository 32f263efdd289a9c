# The mood study. Run it on a study's folder: snakemake -d STUDY --profile profiles/local

from snakemake.utils import min_version

from mood_pkg.study.driver import Driver

min_version("9.27")

# Reads config.yaml and the corpus, and stops here on anything that would make the numbers wrong.
study = Driver.open(config, on_node=workflow.remote_exec)


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/delta.smk"
include: "rules/train.smk"
include: "rules/tables.smk"
include: "rules/valence.smk"
include: "rules/results.smk"


rule all:
    default_target: True
    input:
        target("all"),


onstart:
    study.start()


onsuccess:
    print(study.closing_words())

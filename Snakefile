# Both studies. Run them on a study's folder: snakemake -d STUDY --profile profiles/local
#
# Every job writes into a folder of its own, work/<kind>/<key>. The key is a digest of the job's
# parameters and of its inputs' keys. `rule publish` copies what is finished to results/.

from snakemake.utils import min_version

min_version("9.27")


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/features.smk"
include: "rules/delta.smk"
include: "rules/train.smk"
include: "rules/tables.smk"
include: "rules/valence.smk"
include: "rules/results.smk"


rule all:
    default_target: True
    input:
        rules.publish.output,


onstart:
    study.start()


onsuccess:
    study.finish(succeeded=True)


onerror:
    study.finish(succeeded=False)

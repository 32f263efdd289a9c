# From predictions to tables.

from typing import get_args

from mood_pkg.config.settings import TableName


wildcard_constraints:
    table=r"(?!valence\b)\w+",


# One table, in three forms beside its record.
rule table:
    input:
        planned("results/tables/{table}.json"),
    output:
        multiext("results/tables/{table}", ".json", ".csv", ".md", ".tex"),
    log:
        "logs/tables/{table}.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# Each of the paper's tables is a target by its name, as is each paper.
for name in ("mood", "valence", *get_args(TableName)):

    rule:
        name:
            name
        input:
            target(name),
        localrule: True

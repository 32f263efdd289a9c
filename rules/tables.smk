# From predictions to tables.


rule table:
    """One table as CSV, Markdown and LaTeX, from its runs' predictions."""
    input:
        runs=made_by("train", "distil"),
    output:
        touch("work/tables/{key}/table.done"),
    log:
        "logs/table/{key}.log",
    localrule: True
    params:
        name=planned("name"),
        title=planned("title"),
        axes=planned("axes"),
        cells=planned("cells"),
        baseline=planned("baseline"),
        labels=planned("labels"),
        synthetic=planned("synthetic"),
        caveats=planned("caveats"),
    shell:
        "{MAKE} work/tables/{wildcards.key} > {log} 2>&1"


rule headline:
    """The study's one score, of the runs that validation chooses."""
    input:
        candidates=made_by("train", "distil"),
    output:
        touch("work/tables/{key}/headline.done"),
    log:
        "logs/headline/{key}.log",
    localrule: True
    params:
        labels=planned("labels"),
        unit=planned("unit"),
        synthetic=planned("synthetic"),
    shell:
        "{MAKE} work/tables/{wildcards.key} > {log} 2>&1"

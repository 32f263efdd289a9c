# The models for `mood predict`, and the report.


rule export:
    input:
        planned("results/models/{kind}/model.json"),
    output:
        "results/models/{kind}/model.json",
        "results/models/{kind}/README.md",
    log:
        "logs/models/{kind}.log",
    """The model with the best validation score."""
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


rule html_report:
    input:
        planned("results/report.json"),
    output:
        "results/report.json",
        "results/report.html",
    log:
        "logs/report.log",
    """Everything, in one file."""
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"

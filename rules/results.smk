# The models for `mood predict`, and the report.


# The model with the best validation score.
rule export:
    input:
        planned("results/models/{kind}/model.json"),
    output:
        "results/models/{kind}/model.json",
        "results/models/{kind}/README.md",
    log:
        "logs/models/{kind}.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"


# Everything, in one file.
rule html_report:
    input:
        planned("results/report.json"),
    output:
        "results/report.json",
        "results/report.html",
    log:
        "logs/report.log",
    localrule: True
    shell:
        "{JOB} {input[0]:q} > {log:q} 2>&1"

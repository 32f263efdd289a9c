"""Starting, running and watching a study."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from rich.filesize import decimal
from rich.progress import Progress, TimeElapsedColumn
from tabulate import tabulate

from mood_pkg import files
from mood_pkg.cli.console import err, out, print_table
from mood_pkg.config.load import PRESETS, WORKFLOW
from mood_pkg.engine.paths import WORK
from mood_pkg.errors import UserError


def start_study(
    folder: Path, preset: str, corpus: Path | None = None, data: dict[str, Any] | None = None
) -> None:
    known = {path.stem: path for path in PRESETS.glob("*.yaml")}
    if preset not in known:
        raise UserError(f"there is no preset {preset!r}. Choose from {', '.join(sorted(known))}.")
    if (folder / "config.yaml").exists():
        raise UserError(f"{folder / 'config.yaml'} exists. Edit it, or name a new folder.")
    text = known[preset].read_text("utf-8")
    if corpus:
        from mood_pkg.experiments.advice import config_for

        if preset != "default":
            raise UserError("--corpus chooses the settings itself. Leave --preset out.")
        text = config_for(corpus, data or {})
    elif data:
        raise UserError(f"--{min(data).replace('_', '-')} says how to read a corpus. Add --corpus.")
    for profile in (WORKFLOW / "profiles").glob("*/config.yaml"):
        if not (target := folder / profile.relative_to(WORKFLOW)).exists():
            files.copy(profile, target)
    files.write_text(folder / "config.yaml", text)


def _snakemake(study: Path, options: list[str]) -> list[str]:
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile")]
    given = any(option.startswith("--profile") for option in options)
    if not given and "SNAKEMAKE_PROFILE" not in os.environ:
        own = study.absolute() / "profiles/local"
        command += [f"--profile={own if own.is_dir() else WORKFLOW / 'profiles/local'}"]
    return command + options


def run_workflow(options: list[str]) -> None:
    # Snakemake takes this process over, so that signals reach it.
    os.execv(sys.executable, _snakemake(Path(), options))


def _draw_corpora(corpora: Path) -> None:
    from joblib import Parallel, delayed

    from mood_pkg.corpora.synthetic.recola import write_recola
    from mood_pkg.corpora.synthetic.write import write_affectnet, write_affwild2

    with err.status("Drawing synthetic corpora"):
        draft = corpora.with_name(".corpora.partial")
        shutil.rmtree(draft, ignore_errors=True)
        drawings = [
            delayed(write_affwild2)(draft / "Aff-Wild2", train=120, test=30, frames=240),
            delayed(write_recola)(draft / "RECOLA", subjects=14, seconds=40),
            delayed(write_affectnet)(draft / "AffectNet", train=1536, test=400),
        ]
        Parallel(len(drawings))(drawings)
        draft.rename(corpora)


def run_demo(folder: Path) -> None:
    from mood_pkg.corpora.tracks import SYNTHETIC_MARK

    corpora, config = folder / "corpora", folder / "config.yaml"
    ours = (corpora / "Aff-Wild2" / SYNTHETIC_MARK).exists()
    untouched = config.exists() and config.read_bytes() == (PRESETS / "demo.yaml").read_bytes()
    if not ours and (corpora.exists() or (config.exists() and not untouched)):
        raise UserError(f"{folder} holds a study of its own. Name a new folder for the demo.")
    if not config.exists():
        start_study(folder, "demo")
    if not ours:
        _draw_corpora(corpora)
    log = []
    with (
        subprocess.Popen(
            _snakemake(folder, []),
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as workflow,
        Progress(*Progress.get_default_columns()[:3], TimeElapsedColumn(), console=err) as bar,
    ):
        task = bar.add_task("Running the study", total=None)
        for line in workflow.stdout or ():
            log.append(line)
            if steps := re.match(r"(\d+) of (\d+) steps", line):
                bar.update(task, completed=int(steps[1]), total=int(steps[2]))
                if not err.is_terminal:
                    err.print(line.strip())
        bar.update(task, visible=False)
    if workflow.returncode:
        raise UserError("the demo failed.\n" + "".join(log[-40:]))
    if view := files.read_record(folder / "results/tables/models.json").get("view"):
        out.print(f"\n{view['title']}", style="bold")
        print_table(view["header"], view["rows"])
        out.print("\n".join(view["notes"]))
    print(
        f"\nThe tables are in {folder / 'results/tables'}; open {folder / 'results/report.html'}."
    )


def _check_is_study(folder: Path) -> None:
    if not (folder / "config.yaml").is_file() or not (folder / WORK).is_dir():
        raise UserError(
            f"no study has been started in {folder.absolute()}. Start it with `mood run`."
        )


def show_status(study: Path) -> None:
    from mood_pkg.engine.plan import started_plan
    from mood_pkg.experiments.status import statuses

    _check_is_study(study)
    with contextlib.chdir(study):
        if started := started_plan():
            plan = started[0]
        else:
            from mood_pkg.experiments.study import make_plan

            plan = make_plan()
        found = statuses(plan)
    for notice in plan.notices:
        print(notice, file=sys.stderr)
    rows = [(x.state, x.name, x.detail, f"log: {x.log}" if x.log else "") for x in found]
    print(tabulate(rows, tablefmt="plain", disable_numparse=True))
    print(", ".join(f"{count} {state}" for state, count in Counter(x.state for x in found).items()))


def clean_study(study: Path, delete: bool) -> None:
    from mood_pkg.engine.clean import unused
    from mood_pkg.experiments.study import make_plan
    from mood_pkg.experiments.upgrade import earlier_results

    _check_is_study(study)
    total = 0
    with contextlib.chdir(study):
        if earlier_results():
            raise UserError(
                "this study was last run by release 0.1.0. Start `mood run` first, which sets its "
                "results aside."
            )
        for path in unused(make_plan()):
            size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
            total += size
            print(f"{decimal(size):>10}  {study / path}")
            if delete and path.is_dir():
                shutil.rmtree(path)
            elif delete:
                path.unlink()
    print(f"{decimal(total)} " + ("removed." if delete else "would be removed by --delete."))

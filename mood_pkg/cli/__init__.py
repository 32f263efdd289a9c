"""The `mood` command. Each subcommand imports what it needs, so that none waits for torch."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mood_pkg.errors import exit_on_mistake

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
Study = Annotated[Path, Argument(help="The study's folder.")]
# What a corpus's tables mean. Each stands for the setting of its name in `data`.
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column to learn (mood).")]
Subject = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column that names the person; video if each shows another."),
]
Scale = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The ends of the ratings' scale.")
]
Rate = Annotated[float | None, Option(metavar="RATE", help="Of ratings that have no times.")]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@app.callback()
def _about() -> None:
    """Mood research on face video: from a corpus as delivered to ablation tables."""


@app.command()
def demo(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("demo")) -> None:
    """Draw synthetic corpora, and run the whole study on them."""
    from mood_pkg.cli.study import run_demo

    run_demo(folder)


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    preset: Annotated[str, Option(help="default, crema-d or authors.")] = "default",
    corpus: Annotated[
        Path | None, Option(help="A corpus or a manifest, to choose the settings for.")
    ] = None,
    label: Label = None,
    subject: Subject = None,
    scale: Scale = None,
    ratings_per_second: Rate = None,
) -> None:
    """Start a study folder, with editable profiles."""
    from mood_pkg.cli.study import start_study

    data = _given(label=label, subject=subject, scale=scale, ratings_per_second=ratings_per_second)
    start_study(folder, preset, corpus, data)
    if corpus:
        print(
            f"{folder / 'config.yaml'} gives each choice and its reason. In that folder: mood run"
        )
        return
    print(
        f"Name your corpus in {folder / 'config.yaml'}; then, in that folder: mood inspect && "
        "mood run"
    )


@app.command()
def settings() -> None:
    """Print every setting, with its default and advice."""
    from mood_pkg.config.load import WORKFLOW

    print((WORKFLOW / "config.yaml").read_text("utf-8"), end="")


@app.command()
def inspect(
    path: Annotated[Path, Argument(help="A corpus, a manifest, face images or a study.")] = Path(),
    csv: Annotated[bool, Option("--csv", help="Print only a row for each track.")] = False,
    t: Annotated[int | None, Option("-t", min=2, help="A clip's length in frames (100).")] = None,
    n: Annotated[int | None, Option("-n", min=2, help="Frames sampled from it (5).")] = None,
    s: Annotated[int | None, Option("-s", min=1, help="Frames between clips (3).")] = None,
    sheet: Annotated[Path | None, Option(help="Write a contact sheet of crops here.")] = None,
    deep: Annotated[
        bool | None,
        Option("--deep/--quick", help="Decode everything and search for faces (small corpora)."),
    ] = None,
    estimate: Annotated[bool, Option("--estimate", help="Measure a study's device hours.")] = False,
    label: Label = None,
    subject: Subject = None,
    scale: Scale = None,
    ratings_per_second: Rate = None,
) -> None:
    """Show what a study would get from a corpus, and all that is wrong with it."""
    from mood_pkg.cli.inspect import Options, inspect_path

    data = _given(label=label, subject=subject, scale=scale, ratings_per_second=ratings_per_second)
    overrides = {"clips": _given(t=t, n=n, s=s), "data": data}
    raise typer.Exit(inspect_path(path, overrides, Options(csv, sheet, deep, estimate)))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run() -> None:
    """Run the workflow in the current folder. Takes Snakemake's options, such as -n."""
    from mood_pkg.cli.study import run_workflow

    run_workflow(sys.argv[sys.argv.index("run") + 1 :])


@app.command()
def predict(
    videos: Annotated[
        list[str],
        Argument(
            metavar="VIDEO...",
            help="Files; with a valence model also - (standard input) or camera:0.",
        ),
    ],
    model: Annotated[Path, Option(help="A study's results/models/mood or results/models/valence.")],
    out: Annotated[Path | None, Option(help="Gets a folder for each video.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    precision: Annotated[str | None, Option(help="fp32 or bf16; by default the study's.")] = None,
) -> None:
    """Run a model on new recordings, which never leave this machine."""
    from mood_pkg.cli.predict import predict

    raise typer.Exit(predict(videos, model, out, device, precision))


@app.command()
def export(
    model: Annotated[Path, Argument(help="A study's results/models/mood.")],
    out: Annotated[Path, Option(help="The file to write.")] = Path("mood.onnx"),
) -> None:
    """Write the mood network as ONNX."""
    from mood_pkg.predict.onnx import export_onnx

    print(*filter(None, [export_onnx(model, out).warning, f"Wrote {out}."]), sep="\n")


@app.command()
def status(study: Study = Path()) -> None:
    """Show each training as done, running, waiting or failed."""
    from mood_pkg.cli.study import show_status

    show_status(study)


@app.command()
def clean(
    study: Study = Path(), delete: Annotated[bool, Option("--delete", help="Remove them.")] = False
) -> None:
    """List what work/ holds that neither config.yaml nor the last run uses."""
    from mood_pkg.cli.study import clean_study

    clean_study(study, delete)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with exit_on_mistake():
        app()

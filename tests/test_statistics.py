import shutil

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from benchmarks.statistics import coverage
from mood_pkg.config.load import load
from mood_pkg.corpora.tracks import MOODS
from mood_pkg.evaluation import scores
from mood_pkg.evaluation.cells import Evidence, figures, gather_evidence
from mood_pkg.evaluation.intervals import interval
from mood_pkg.evaluation.render import View, write_table_files
from mood_pkg.export.folders import calibrate
from mood_pkg.files import as_plain, write_json
from mood_pkg.report.finding import finding
from mood_pkg.report.published import beside
from mood_pkg.report.study import flat_settings
from tests.conftest import need
from tests.helpers import run

RIGHT, WRONG = np.diag([0, 10, 0]), np.array([[0, 0, 0], [0, 0, 10], [0, 0, 0]])


@pytest.mark.slow
def test_intervals_cover_the_truth():
    for share in coverage(studies=400, seeds=3, seed_noise=0.25).values():
        assert 0.90 <= share <= 0.98


def test_more_clips_of_the_same_subjects_are_no_more_evidence():
    matrices = np.array([[RIGHT] * 12 + [WRONG] * 8])
    assert interval(matrices) == pytest.approx(interval(100 * matrices))
    assert interval(matrices, matrices) == (0, 0)
    assert interval(matrices[:, :1]) is None


@pytest.mark.parametrize("names", [("007", "7"), ("NA", "1e3"), ("True", "False")])
def test_track_names_stay_text(tmp_path, names):
    rows = ["track,start,mood,predicted,p_negative,p_neutral,p_positive"]
    rows += [f"{name},0,neutral,neutral,0,1,0" for name in (names[1], *names)]
    (tmp_path / "predictions.csv").write_text("\n".join(rows))
    write_json(tmp_path / "metrics.json", {"settings": {"seed": 0}, "classes": MOODS})
    evidence = gather_evidence([tmp_path], {names[0]: 0, names[1]: 1})
    assert evidence.clips.sum((0, 2, 3)).tolist() == [1, 2]


def test_a_few_alike_subjects_prove_little():
    right, wrong = np.array([[100 * RIGHT] * 3]), np.array([[100 * WRONG] * 3])
    right[0, 0, 1, 2] = 1
    assert interval(right)[0] == pytest.approx(0.025 ** (1 / 3), abs=1e-3)
    assert interval(right, wrong)[0] == 0


def test_a_cell_is_the_mean_and_spread_of_its_seeds():
    clips = np.array([[RIGHT, RIGHT], [RIGHT, WRONG]])  # F1 is 1, and 2/3
    records = [
        {"validation_f1": 0.5, "beats_chance": x, "settings": {"fold": None}} for x in (True, False)
    ]
    cell = figures(*(Evidence(MOODS, x, x, records) for x in (clips, clips[[1, 1]])))
    assert [cell[x] for x in ("weighted_f1", "sd", "gain", "gain_percent")] == pytest.approx(
        [5 / 6, 2**0.5 / 6, 1 / 6, 25]
    )
    assert (cell["f1_negative"], cell["runs"], cell["runs_at_chance"]) == (None, 2, 1)


def test_a_ccc_gets_the_same_intervals_from_its_sums():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):  # ratings and errors have a variance of 1, half of it between subjects
        rated, error = (rng.normal(size=(2, 30, 1)) + rng.normal(size=(2, 30, 40))) / 2**0.5
        sums = np.array([[scores.moments(x, x + y) for x, y in zip(rated, error, strict=True)]])
        low, high = interval(sums, metric=scores.CCC)
        covered.append(low < 2 / 3 < high)
    assert 0.88 <= np.mean(covered) < 1


def test_without_a_relation_a_correlations_interval_rarely_excludes_zero():
    rng, excluded = np.random.default_rng(0), []
    for _ in range(400):
        sums = np.array([[scores.moments(*pair) for pair in rng.normal(size=(12, 2, 1))]])
        low, high = interval(sums, metric=scores.PEARSON)
        excluded.append(not low < 0 < high)
    assert 0 < np.mean(excluded) < 0.06


def test_pooled_folds_rarely_show_skill_where_there_is_none():
    """A model that fits noise in one fold's subjects errs on the other's as they do on it."""
    rng, fold, excluded = np.random.default_rng(0), np.arange(160) // 40, []
    for _ in range(300):
        features, labels = rng.normal(size=(160, 30)), rng.normal(size=160)
        answers = (features @ features.T * (fold != fold[:, None])) @ labels
        by_subject = zip(labels.reshape(20, 8), answers.reshape(20, 8), strict=True)
        sums = np.array([[scores.moments(*pair) for pair in by_subject]])
        ends = (interval(sums, metric=scores.PEARSON, folds=x) for x in (1, 4))
        excluded.append([not low < 0 < high for low, high in ends])
    as_independent, corrected = np.mean(excluded, 0)
    assert corrected < 0.08 and as_independent > 0.15  # 5%, give or take 1.3 in 300 studies


def test_a_column_that_only_some_rows_have_moves_no_other(tmp_path):
    cells = [{"a": 1, "c": 3}, {"a": 4, "b": 5, "c": 6}]
    write_table_files(tmp_path / "t", View("", ["a"], [["1"]], []), cells, synthetic=False)
    assert (tmp_path / "t.csv").read_text() == "a,c,b,data\n1,3,,real\n4,6,5,real\n"


@pytest.mark.parametrize("tracks", [[20, 20], [30, 10, 8], [12] * 6])
def test_guessing_passes_the_chance_bound_about_once_in_twenty(tracks):
    rng, classes = np.random.default_rng(0), len(tracks)
    true = np.repeat(np.arange(classes), tracks)
    guesses = rng.integers(classes, size=(3000, len(true)))
    found = [scores.balanced_accuracy(scores.confusion(true, x, classes)) for x in guesses]
    assert found[0] == pytest.approx(balanced_accuracy_score(true, guesses[0]))
    assert 0.025 < np.mean(np.array(found) > scores.chance_bound(np.array(tracks))) < 0.08


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0.01, 0.2, "improved mood"),
        (-0.01, 0.2, "no clear gain"),
        (-0.2, -0.01, "worse"),
        (None, None, "no clear gain"),
    ],
)
def test_the_finding_follows_the_interval(low, high, words):
    base = {"model": "ResMood", "weighted_f1": 0.65, "low": 0.55, "majority_f1": 0.6, "seeds": 3}
    base["best_baseline"] = 0.6
    other = base | {
        "model": "ResMoodEmo",
        "low": 0.7,
        "gain": 0.1,
        "gain_low": low,
        "gain_high": high,
    }
    headline, first, _ = finding({"models": {"cells": [base, other]}})
    assert words in headline
    assert "not clearly above that baseline" in first


@pytest.mark.parametrize(("majority", "best"), [(0.6, 0.6), (0.05, 0.25)])
def test_a_gain_below_the_majority_or_below_guessing_is_no_improvement(majority, best):
    base = {"model": "ResMood", "weighted_f1": 0.3, "low": 0.2, "seeds": 3}
    base |= {"majority_f1": majority, "best_baseline": best}
    other = base | {"model": "ResMoodEmo", "gain": 0.15, "gain_low": 0.1, "gain_high": 0.2}
    assert "not clearly above what answering" in finding({"models": {"cells": [base, other]}})[0]


def test_published_figures_stand_only_beside_the_papers_corpus():
    settings, paper = flat_settings(as_plain(load()), {}), {"corpus": "Aff-Wild2", "tracks": 412}
    shown = beside("models", {"synthetic": False}, paper, settings)
    assert shown["rows"] == [["0.65", "0.78", "0.78"]]
    assert (
        "distillation.scale is hinton, theirs authors" in shown["text"]
        and "clips.n" not in shown["text"]
    )
    assert beside("models", {"synthetic": True}, paper, settings) is None
    assert beside("models", {"synthetic": False}, paper | {"corpus": "CREMA-D"}, settings) is None


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    true = 2 * rng.normal(size=(20_000, 3))
    moods = (true + rng.gumbel(size=true.shape)).argmax(1)
    fitted = calibrate(3 * (true - [0.5, -1, 0.5]), moods, tracks=20_000)
    assert [fitted["temperature"], *fitted["bias"]] == pytest.approx([3, 0.5, -1, 0.5], abs=0.1)


def test_users_text_stays_text(tmp_path):
    name = r"=1+1 <b>|\input{x} 50% & $a_b#^~"
    view = View(name, ["a"], [[name], ["[1]"], ["*"]], [name])
    write_table_files(tmp_path / "t", view, [{"name": name, "x": -1.5}], synthetic=False)
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == f"'{name},-1.5,real"
    assert r"\<b\>\|\\input" in (tmp_path / "t.md").read_text()
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex and pdftotext")
    (tmp_path / "all.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}\input{t}\end{document}"
    )
    run("pdflatex", "-halt-on-error", "all", cwd=tmp_path)
    text = run("pdftotext", tmp_path / "all.pdf", "-").stdout.replace("\n", " ")
    assert text.count(r"=1+1 <b>|\input{x} 50% & $a") == 3 and "[1]" in text

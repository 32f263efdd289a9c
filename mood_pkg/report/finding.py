"""What a study found, in plain words."""

from typing import Any

from mood_pkg.evaluation.headline import in_words, model_words
from mood_pkg.evaluation.notes import repeated_note
from mood_pkg.evaluation.render import score
from mood_pkg.evaluation.scoring import scoring_of

Record = dict[str, Any]


def _verdict(cell: Record) -> int | None:
    """1 or -1 if the gain's interval excludes zero, 0 if it does not, None if there is none."""
    if cell["gain_low"] is None:
        return None
    return int(cell["gain_low"] > 0) - int(cell["gain_high"] < 0)


def _gain(cell: Record, other: str) -> str:
    text = f"{score(cell['gain'], True)} against {other}"
    if (verdict := _verdict(cell)) is None:
        return f"{text}; with one test subject there is no interval."
    ends = f"{score(cell['gain_low'], True)} to {score(cell['gain_high'], True)}"
    meaning = {
        1: "excludes zero: a gain",
        -1: "excludes zero: a loss",
        0: "includes zero, so it may be chance",
    }
    return f"{text}. The 95% interval, {ends}, {meaning[verdict]}."


def gains_in(table: Record) -> str | None:
    """How many of a table's gains are more than chance."""
    verdicts = [x for x in map(_verdict, table["cells"]) if x is not None]
    if not verdicts or not table["axes"]:
        return None
    return (
        f"Of {len(verdicts)} differences from {table['baseline']}, the interval is above zero for "
        f"{verdicts.count(1)}, below zero "
        f"for {verdicts.count(-1)}, and includes zero for {verdicts.count(0)}. One in twenty "
        "excludes zero by chance."
    )


def _beats_baseline(cell: Record) -> bool:
    return cell["low"] is not None and cell["low"] > cell["best_baseline"]


def _headline(baseline: str, others: list[Record], control: Record | None, label: str) -> str:
    winners = [cell for cell in others if _verdict(cell) == 1]
    if not others:
        return f"Only {baseline} was trained, so this study does not tell whether Δ helps."
    if all(_verdict(cell) == -1 for cell in others):
        return f"Emotion-change (Δ) labels made {label} inference worse."
    if not winners:
        return "This study shows no clear gain from emotion-change (Δ) labels."
    if not any(map(_beats_baseline, winners)):
        return "Δ raised the score, but not clearly above what answering without looking gives."
    only = f" for {winners[0]['model']} only" if winners != others else ""
    doubt = (
        ", but not clearly more than shuffled ones" if control and _verdict(control) != 1 else ""
    )
    return f"Emotion-change (Δ) labels improved {label} inference{only}{doubt}."


def _mood(table: Record, control: Record | None) -> list[str]:
    base, *others = table["cells"]
    baseline, scoring = base["model"], scoring_of(base)
    first = (
        f"{baseline} scores a {scoring.name} of {score(base[scoring.score])}, and "
        f"{scoring.baseline_words} scores {score(base[scoring.baseline])}."
    )
    if score(base["best_baseline"]) != score(base[scoring.baseline]):
        first += f" The best way to answer without looking scores {score(base['best_baseline'])}."
    if not _beats_baseline(base):
        first += f" {baseline} is not clearly above that baseline."
    found = [
        _headline(baseline, others, control, table.get("label", "mood")),
        first,
        *(f"{x['model']} scores {score(x[scoring.score])}: {_gain(x, baseline)}" for x in others),
    ]
    if "mae" in base:
        found.append(
            f"{baseline}'s mean absolute error is {base['mae']:.3g}, against "
            f"{base['baseline_mae']:.3g} for {scoring.baseline_words}."
        )
    found += repeated_note(base)
    if base.get("within_low") is not None and base["within_low"] <= 0:
        found[-1] += " So it shows no clear skill at telling one person's recordings apart."
    found += table.get("warnings", ())
    if base["seeds"] == 1:
        found.append("There is one seed, so the intervals do not cover training noise.")
    return found


def _valence(table: Record) -> str:
    cells = table["cells"]
    cell = next(
        (
            x
            for x in cells
            if (x["protocol"], x["features"]) == ("independent", "Audiovisual (CNN)")
        ),
        cells[0],
    )
    whom = (
        "unseen subjects"
        if cell["protocol"] == "independent"
        else "subjects that it was calibrated on"
    )
    return (
        f"Frame-by-frame {cell['dimension']}: the row {cell['features']} reaches a pooled CCC of "
        f"{score(cell['ccc_pooled'])} on {whom}, where a constant scores 0."
    )


def finding(tables: dict[str, Record], headline: Record | None = None) -> list[str]:
    control = tables.get("controls", {}).get("over_shuffled")
    found = _mood(tables["models"], control) if "models" in tables else []
    if headline and "backbones" in headline:
        chosen = model_words(headline)
        found.insert(1, f"Validation chooses {chosen}, which has a {in_words(headline)}.")
    if control:
        gain = _gain(control, "the same model with Δ shuffled among the clips")
        found.append(f"Does Δ inform, or only regularise? {control['model']} scores {gain}")
    if "valence" in tables:
        found.append(_valence(tables["valence"]))
    return found or ["This study does not hold Table I; its other tables follow."]


def about_delta(siamese: Record, agreement: Record) -> list[str]:
    found = []
    if siamese:
        found.append(
            f"The Siamese network classes {siamese['pair_accuracy']:.1%} of test pairs rightly; "
            "chance is 50%."
        )
    if agreement:
        found.append(f"It calls {agreement['similar']:.0%} of the base clips similar.")
    if known := agreement.get("labelled"):
        found.append(
            f"On the {known['clips']:,} clips with expression labels, its Δ agrees with Δ_GT at "
            f"κ = {score(known['kappa'])}: "
            f"{known['similar']:.0%} are similar by Δ, and {known['similar_gt']:.0%} by Δ_GT."
        )
    return [" ".join(found)] if found else []

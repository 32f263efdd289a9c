"""What a study found, in plain words."""

from typing import Any

from mood_pkg.study.render import score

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
        f"Of {len(verdicts)} differences from ResMood, the interval is above zero for {verdicts.count(1)}, below zero "
        f"for {verdicts.count(-1)}, and includes zero for {verdicts.count(0)}. One in twenty excludes zero by chance."
    )


def _mood(table: Record) -> list[str]:
    base, *others = table["cells"]
    verdicts = {_verdict(cell) for cell in others}
    if not others:
        headline = "Only ResMood was trained, so this study does not tell whether Δ helps."
    elif 1 in verdicts:
        headline = "Emotion-change (Δ) labels improved mood inference" + (
            "."
            if verdicts == {1}
            else f" for {next(x['model'] for x in others if _verdict(x) == 1)} only."
        )
    elif verdicts == {-1}:
        headline = "Emotion-change (Δ) labels made mood inference worse."
    else:
        headline = "This study shows no clear gain from emotion-change (Δ) labels."
    first = f"ResMood scores a weighted F1 of {score(base['weighted_f1'])}, and always answering the commonest mood scores {score(base['majority_f1'])}."
    if base["low"] is None or base["low"] <= base["majority_f1"]:
        first += " ResMood is not clearly above that baseline."
    found = [
        headline,
        first,
        *(f"{x['model']} scores {score(x['weighted_f1'])}: {_gain(x, 'ResMood')}" for x in others),
    ]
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


def finding(tables: dict[str, Record]) -> list[str]:
    found = _mood(tables["models"]) if "models" in tables else []
    if "controls" in tables:
        gain = _gain(
            tables["controls"]["over_shuffled"], "the same model with Δ shuffled among the clips"
        )
        found.append(f"Does Δ inform, or only regularise? ResMoodEmo scores {gain}")
    if "valence" in tables:
        found.append(_valence(tables["valence"]))
    return found or ["This study does not hold Table I; its other tables follow."]


def about_delta(siamese: Record, agreement: Record) -> list[str]:
    found = []
    if siamese:
        found.append(
            f"The Siamese network classes {siamese['pair_accuracy']:.1%} of test pairs rightly; chance is 50%."
        )
    if agreement:
        found.append(f"It calls {agreement['similar']:.0%} of the base clips similar.")
    if known := agreement.get("labelled"):
        found.append(
            f"On the {known['clips']:,} clips with expression labels, its Δ agrees with Δ_GT at κ = {score(known['kappa'])}: "
            f"{known['similar']:.0%} are similar by Δ, and {known['similar_gt']:.0%} by Δ_GT."
        )
    return [" ".join(found)] if found else []

"""The table of `data.tracks`, which adds subjects, rates or other columns to any corpus."""

from pathlib import Path

from mood_pkg.config.settings import Reading
from mood_pkg.corpora.columns import open_sheet
from mood_pkg.corpora.layout import fold
from mood_pkg.corpora.manifest import read_fps
from mood_pkg.corpora.tracks import Corpus
from mood_pkg.errors import InputError, Severity


def annotate(corpus: Corpus, path: Path, reading: Reading) -> None:
    """Take subjects and frame rates from the table that `data.tracks` names."""
    sheet = open_sheet(path, "track", reading)
    subject = reading.subject if reading.subject in sheet.columns else "subject"
    if subject not in sheet.columns and "fps" not in sheet.columns:
        raise InputError(sheet.place(sheet.header_line), "add a column 'subject' or 'fps'.")
    others = [name for name in sheet.columns if name not in ("", "track", "fps", subject)]
    corpus.unused_columns += [name for name in others if name not in corpus.unused_columns]
    rows: dict[str, tuple[int, dict[str, str]]] = {}
    for line, row in sheet.records():
        if rows.setdefault(fold(row["track"]), (line, row))[1] != row:
            what = f"track {row['track']!r} is listed twice. Keep one row."
            corpus.report(Severity.WRONG, sheet.place(line), what)
    for track in corpus.tracks:
        line, row = rows.get(fold(track.name), (0, {}))
        track.columns = {name: row[name] for name in others if row} | track.columns
        if row.get("fps"):
            track.fps = read_fps(row["fps"], sheet.place(line))
        if row.get(subject):
            track.subject = row[subject]
        elif subject in sheet.columns:
            corpus.report(Severity.WRONG, path, f"gives track {track.name!r} no subject. Add it.")
    if others and subject not in sheet.columns and not corpus.subjects_named:
        what = (
            f"has {', '.join(others)}, but no column 'subject'. If one names the person, set "
            "`data.subject: COLUMN`; if none does, `data.subject: video`."
        )
        if reading.subject != "video":
            corpus.report(Severity.UNCLEAR, path, what)
    corpus.subjects_named |= subject in sheet.columns

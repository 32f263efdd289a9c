"""What can be wrong with a user's input, and how it is told."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum


class UserError(Exception):
    """A mistake that the user can mend; shown without a traceback."""


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    """End the process with a message, and no traceback, on what a user can mend."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


class Severity(Enum):
    """What a problem means for a study."""

    WRONG = "error"  # would make the numbers wrong
    TOO_FEW = "too few data"  # stops a study, but is only a warning about a corpus
    UNCLEAR = "unclear"  # the same, until a setting says what the corpus means
    LEFT_OUT = "left out"
    NOTE = "note"


STOPS_A_STUDY = Severity.WRONG, Severity.TOO_FEW, Severity.UNCLEAR
_SHOWN_ALIKE = 3
_QUOTED = r"""".*?"|(?<!\w)'.*?'(?!\w)"""


@dataclass(frozen=True)
class Problem:
    """One finding: where it is, and what it is along with its fix."""

    severity: Severity
    where: str
    what: str

    def row(self) -> tuple[str, str, str]:
        return self.severity.value, self.where, self.what

    def __str__(self) -> str:
        return f"{self.severity.value}: {self.where}: {self.what}"


@dataclass
class Findings:
    """Gathers problems, so that a user sees all of them at once."""

    problems: list[Problem] = field(default_factory=list, kw_only=True)

    def report(self, severity: Severity, where: object, what: str) -> None:
        self.problems.append(Problem(severity, str(where), what))


class InputError(UserError):
    """A problem that ends the reading of one file; a corpus reader notes it and goes on."""

    def __init__(self, where: object, what: str) -> None:
        super().__init__(f"{where}: {what}")
        self.problem = Problem(Severity.WRONG, str(where), what)


def folded(problems: Iterable[Problem]) -> list[str]:
    """A line for each problem, but only one for many that differ only in their names or numbers."""
    kinds: dict[tuple[Severity, str], list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        kind = re.sub(rf"{_QUOTED}|\S*/\S*|-?\d[\d.,]*", "", problem.what)
        kinds.setdefault((problem.severity, kind), []).append(problem)
    lines: list[str] = []
    for first, *others in kinds.values():
        if len(others) < _SHOWN_ALIKE:
            lines += map(str, [first, *others])
            continue
        file = first.where.rpartition("line ")[0]
        shown = others[:_SHOWN_ALIKE]
        places = ", ".join(x.where.removeprefix(file) for x in shown)
        if all(x.where == first.where for x in shown):  # then the names tell them apart
            places = ", ".join(name for x in shown for name in re.findall(_QUOTED, x.what)[:1])
        rest = ", …" if len(others) > _SHOWN_ALIKE else ""
        lines.append(f"{first} Likewise for {len(others):,} more: {places}{rest}")
    return lines


def stop_on(problems: Iterable[Problem]) -> None:
    """Raise one error that lists all that stops a study."""
    if fatal := folded(x for x in problems if x.severity in STOPS_A_STUDY):
        raise UserError("the study cannot run.\n" + "\n".join(fatal))


class SourceChanged(UserError):
    """A job found other content in a corpus than the study was planned with."""

    def __init__(self, path: object) -> None:
        super().__init__(f"{path} changed while the study ran. Run the same command again.")


class Blocked(UserError):
    """A job whose input is missing, because an earlier job failed."""


class Diverged(UserError):
    """A training whose numbers stopped being finite. Trying again would not help."""


class Interrupted(UserError):
    """A training that was told to stop, and can resume."""

"""What can be wrong with a user's input, and how it is told."""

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
    LEFT_OUT = "left out"
    NOTE = "note"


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


def stop_on(problems: Iterable[Problem]) -> None:
    """Raise one error that lists all that stops a study."""
    fatal = [str(p) for p in problems if p.severity in (Severity.WRONG, Severity.TOO_FEW)]
    if fatal:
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

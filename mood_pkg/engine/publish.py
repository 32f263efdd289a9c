"""Publishing: the one step that writes to results/. It removes only files that it wrote.

`python -m mood_pkg.engine.publish` publishes the study as it was last started.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mood_pkg import files
from mood_pkg.engine import paths
from mood_pkg.engine.lock import locked
from mood_pkg.engine.paths import Address
from mood_pkg.engine.plan import Plan, require_started_plan
from mood_pkg.engine.receipts import FileFacts, Inventory, Publication, Receipt, write_ledger
from mood_pkg.errors import exit_on_mistake


def _wanted(inventory: Inventory) -> list[Publication]:
    """Every good result of the plan that has a place in results/, and the protected ones there."""
    plan = inventory.plan
    wanted = [
        Publication(str(job.address.folder), job.published_in, receipt)
        for job in plan.jobs.values()
        if job.published_in is not None and (receipt := inventory.current(job))
    ]
    return wanted + [x for x in inventory.ledger if x.published_in in plan.protected]


class _File(NamedTuple):
    copy: Path  # in results/
    source: Path  # in work/
    facts: FileFacts


def _files(inventory: Inventory, publications: list[Publication]) -> list[_File]:
    """Their files, but for those in a folder that the study reads, which are left alone."""
    return [
        _File(publication.copy_of(name), Path(publication.folder) / name, facts)
        for publication in publications
        if publication.published_in not in inventory.plan.protected
        for name, facts in publication.receipt.files.items()
    ]


def _restorable(inventory: Inventory) -> Iterator[tuple[Publication, Receipt, list[str]]]:
    """The results that work/ has lost and results/ still has, each with its lost files."""
    for publication in inventory.ledger:
        address = Address(Path(publication.folder))
        receipt = inventory.whole(address)
        if receipt and receipt.id == publication.receipt.id:
            lost = inventory.lost_files(address, receipt)
            if lost or Receipt.read(address) is None:
                yield publication, receipt, lost


def restore(inventory: Inventory) -> None:
    """Copy back to work/ what it has lost and results/ still has, as after a scratch purge."""
    for publication, receipt, lost in _restorable(inventory):
        address = Address(Path(publication.folder))
        for name in lost:
            files.mirror(publication.copy_of(name), address.folder / name)
        files.write_json(address.receipt, receipt)


def _set_aside(path: Path) -> None:
    """Rename a file that is in the way, and that work/ does not have: a user's, or a last copy."""
    suffixes = itertools.chain([".kept"], (f".kept{number}" for number in itertools.count(2)))
    names = (path.with_name(path.name + suffix) for suffix in suffixes)
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    print(f"{path} is kept as {kept.name}, since the study has no other copy of it.")


def is_due(inventory: Inventory) -> bool:
    """Whether publishing would change anything."""
    wanted = _wanted(inventory)
    return (
        wanted != inventory.ledger
        or any(_restorable(inventory))
        or not all(x.facts.describe(x.copy, inventory.cache) for x in _files(inventory, wanted))
    )


def publish(plan: Plan) -> None:
    """Make results/ show the plan's good results, and nothing of ours that is out of date."""
    with locked(paths.PUBLISH_LOCK):
        _publish(Inventory(plan))


def _publish(inventory: Inventory) -> None:
    restore(inventory)  # first, as results/ may hold the only copy of what is about to leave it
    wanted = _wanted(inventory)
    if wanted != inventory.ledger:  # if this is cut short, the next call knows both as ours
        write_ledger(inventory.ledger + wanted)
    new = {file.copy: file for file in _files(inventory, wanted)}
    former: dict[Path, list[_File]] = {path: [] for path in new}
    for file in _files(inventory, inventory.ledger):
        former.setdefault(file.copy, []).append(file)

    def is_spare(file: _File) -> bool:
        return all(file.facts.describe(x, inventory.cache) for x in (file.copy, file.source))

    for path, earlier in former.items():
        if path in new and new[path].facts.describe(path, inventory.cache):
            continue
        if any(map(is_spare, earlier)):
            path.unlink()
        elif os.path.lexists(path):
            _set_aside(path)
        if path in new:
            files.mirror(new[path].source, path)
        else:
            with suppress(OSError):  # only empty folders go
                os.removedirs(path.parent)
    if wanted != inventory.ledger:
        write_ledger(wanted)
    inventory.cache.save()


if __name__ == "__main__":
    with exit_on_mistake():
        publish(require_started_plan()[0])

"""Publishing: the one step that writes to results/. It removes only files that it wrote.

`python -m mood_pkg.engine.publish` publishes the study as it was last started.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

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


def _copies(publications: list[Publication]) -> Iterator[tuple[Path, Path, FileFacts]]:
    """Each file's place in results/, its place in work/, and its content."""
    for publication in publications:
        for name, facts in publication.receipt.files.items():
            yield publication.copy_of(name), Path(publication.folder) / name, facts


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
    """Rename a file that is in the way, and that somebody else has written or changed."""
    suffixes = itertools.chain([".kept"], (f".kept{number}" for number in itertools.count(2)))
    names = (path.with_name(path.name + suffix) for suffix in suffixes)
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    print(f"{path} was not as the study wrote it, and is kept as {kept.name}.")


def _editable(inventory: Inventory, publications: list[Publication]) -> list[Publication]:
    return [x for x in publications if x.published_in not in inventory.plan.protected]


def is_due(inventory: Inventory) -> bool:
    """Whether publishing would change anything."""
    wanted = _wanted(inventory)
    copies = _copies(_editable(inventory, wanted))
    return (
        wanted != inventory.ledger
        or any(_restorable(inventory))
        or not all(facts.describe(copy, inventory.cache) for copy, _, facts in copies)
    )


def publish(plan: Plan) -> None:
    """Make results/ show the plan's good results, and nothing of ours that is out of date."""
    with locked(paths.PUBLISH_LOCK):
        _publish(Inventory(plan))


def _publish(inventory: Inventory) -> None:
    restore(inventory)  # first, as results/ may hold the only copy of what is about to leave it
    wanted = _wanted(inventory)
    ours: dict[Path, list[FileFacts]] = {}
    for copy, _, facts in _copies(_editable(inventory, inventory.ledger)):
        ours.setdefault(copy, []).append(facts)
    sources = {copy: (source, x) for copy, source, x in _copies(_editable(inventory, wanted))}
    if wanted != inventory.ledger:  # if this is cut short, the next call knows both as ours
        write_ledger(inventory.ledger + wanted)

    for copy in ours | sources:
        if copy in sources and sources[copy][1].describe(copy, inventory.cache):
            continue
        if any(facts.describe(copy, inventory.cache) for facts in ours.get(copy, ())):
            copy.unlink()
        elif os.path.lexists(copy):
            _set_aside(copy)
        if copy in sources:
            files.mirror(sources[copy][0], copy)
        else:
            with suppress(OSError):  # only empty folders go
                os.removedirs(copy.parent)
    if wanted != inventory.ledger:
        write_ledger(wanted)
    inventory.cache.save()


if __name__ == "__main__":
    with exit_on_mistake():
        publish(require_started_plan()[0])

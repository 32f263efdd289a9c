"""What lies in work/ that nothing uses."""

import re
from pathlib import Path

from mood_pkg.engine import lock, paths
from mood_pkg.engine.paths import Address
from mood_pkg.engine.plan import Plan, started_plan
from mood_pkg.engine.receipts import read_ledger

_KEY = re.compile("[0-9a-f]{16}")  # what has none in its name is not ours


def unused(plan: Plan) -> list[Path]:
    """All that is not the plan's, nor the last run's, nor published, nor being made."""
    used = {Path(publication.folder) for publication in read_ledger()}
    used |= {job.address.folder for job in plan.jobs.values()}
    used |= {snapshot.parent for snapshot in plan.snapshots}
    started = started_plan()
    if started:
        used |= {job.address.folder for job in started[0].jobs.values()}
        used |= {snapshot.parent for snapshot in started[0].snapshots}
    return sorted(
        path
        for path in paths.WORK.glob("*/*")
        if path not in used
        and path.parent not in (paths.CACHES, paths.GPU_LOCKS)
        and _KEY.search(path.name)
        and not path.name.startswith(".")
        and not (path.is_dir() and lock.holder(Address(path).lock))
    )

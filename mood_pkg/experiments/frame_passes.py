"""Planning an encoder's pass over the frames, so that a longer sweep encodes none of them again."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from mood_pkg.config.settings import Clips
from mood_pkg.engine.plan import Job, Plan, Stage, key_of
from mood_pkg.engine.receipts import Inventory
from mood_pkg.store import hdf5


class FramePasses:
    """The vector of any frame is decided by the stage's `encoder` arguments, and by its shard's.

    `shards` holds, for each, the fields of a `FramePass` but for `settings` and `earlier`.
    """

    def __init__(
        self,
        plan: Plan,
        stage: Stage,
        encoder: dict[str, Any],
        shards: list[dict[str, Any]],
        wanted: list[Clips],
        seconds: float | None = None,
    ) -> None:
        self.plan = plan
        self.stage = stage
        self.encoder = encoder
        self.shards = shards
        self.wanted = wanted
        self.seconds = seconds
        # What uses the vectors is keyed by these, and not by the jobs that happened to make them.
        self.keys = [key_of(stage, encoder | frames) for frames in shards]

    def _add(self, shard: int, settings: list[Clips], earlier: list[Job]) -> Job:
        frames = self.shards[shard] | {"settings": settings, "earlier": earlier}
        key = f"{self.keys[shard]}-{key_of(self.stage, {'settings': settings})[:8]}"
        return self.plan.add(
            self.stage, self.encoder | {"frames": frames}, key=key, seconds=self.seconds
        )

    @cached_property
    def jobs(self) -> dict[Clips, list[Job]]:
        """For each setting of clips, a job a shard.

        Stored vectors go on serving their settings, and a new job copies what it can from them.
        """
        serving: dict[Clips, list[Job]] = {clips: [] for clips in self.wanted}
        inventory = Inventory(self.plan)
        for shard, key in enumerate(self.keys):
            missing, earlier = self.wanted, []
            for address in self.stage.addresses(f"{key}-*"):
                if inventory.whole(address):
                    settings = _served_settings(address.folder / self.stage.file)
                    earlier.append(self._add(shard, settings, []))
                    for clips in set(missing) & set(settings):
                        serving[clips].append(earlier[-1])
                    missing = [clips for clips in missing if clips not in settings]
            for clips in missing:
                serving[clips].append(self._add(shard, missing, earlier))
        inventory.cache.save()
        return serving


def _served_settings(path: Path) -> list[Clips]:
    with hdf5.reading(path) as file:
        return [Clips(**fields) for fields in json.loads(file.attrs["settings"])]

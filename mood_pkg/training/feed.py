"""Batches of clips, as uint8 on the device."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mood_pkg.labels.index import Index
from mood_pkg.store import hdf5
from mood_pkg.store.features import places_of
from mood_pkg.store.shards import MappedFrames, gather, open_shards, staged
from mood_pkg.training.device import Compute

_CARD_SHARE = 0.4  # of a GPU's free memory; the rest is for the network and for other runs


class ClipFeed:
    """Clip i is `rows[i]` of track `track[i]`."""

    def __init__(
        self,
        tracks: Sequence[MappedFrames],
        track: np.ndarray,
        rows: np.ndarray,
        compute: Compute,
        room: float | None = None,
    ) -> None:
        self._tracks, self._track, self._rows, self._compute = tracks, track, rows, compute
        self._frame = tracks[0].pixels.shape[1:]
        self._resident: tuple[Tensor, Tensor] | None = None
        if room is None and compute.device.type == "cuda":
            room = _CARD_SHARE * torch.cuda.mem_get_info()[0]
        if room:
            self._move_in(room)

    def _move_in(self, room: float) -> None:
        """Keep the frames that any clip uses on the device, if they fit."""
        firsts = np.cumsum([0, *(len(track.pixels) for track in self._tracks)])
        # A clip without a face has the row -1. It is never asked for, so any frame will do.
        numbers = np.where(self._rows < 0, 0, firsts[self._track, None] + self._rows)
        used, places = np.unique(numbers, return_inverse=True)
        if len(used) * np.prod(self._frame) > room:
            return
        device = self._compute.device
        frames = torch.empty((len(used), *self._frame), dtype=torch.uint8, device=device)
        bounds = np.searchsorted(used, firsts)
        for at, track in enumerate(self._tracks):
            for start in range(bounds[at], bounds[at + 1], 4096):
                rows = used[start : min(start + 4096, bounds[at + 1])] - firsts[at]
                track.expect(rows)
                frames[start : start + len(rows)] = torch.from_numpy(track.pixels[rows])
        self._resident = frames, self._compute.send(places.reshape(self._rows.shape))

    def _gather(self, ids: np.ndarray) -> Tensor:
        shape = len(ids), self._rows.shape[1], *self._frame
        pinned = self._compute.device.type == "cuda"
        out = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
        gather(self._tracks, self._track[ids], self._rows[ids], out.numpy())
        return out

    def batches(self, ids: np.ndarray, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """These clips in order: each batch's ids and pixels (clips × n × side × side × RGB)."""
        on_device = self._compute.send(ids)
        parts = [slice(start, start + size) for start in range(0, len(ids), size)]
        if self._resident:
            frames, places = self._resident
            yield from ((on_device[part], frames[places[on_device[part]]]) for part in parts)
            return
        # One batch ahead, so that the disk works while the network does.
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(self._gather, ids[part]) for part in parts)
            ahead = next(jobs, None)
            for part in parts:
                assert ahead is not None
                pixels, ahead = ahead.result(), next(jobs, None)
                yield on_device[part], pixels.to(self._compute.device, non_blocking=True)


def open_feed(
    index: Index, compute: Compute, stage_dir: Path | None = None, crops: list[Path] | None = None
) -> ClipFeed:
    """From the shards, or from stores of `crops` at a pretrained backbone's size."""
    if not crops:
        stored = open_shards(staged(shard, stage_dir) for shard in index.shards)
        return ClipFeed([stored[name] for name in index.names], index.track, index.rows, compute)
    groups = hdf5.read_tracks(staged(path, stage_dir) for path in crops)
    rows, bounds = index.rows.copy(), np.searchsorted(index.track, range(len(index.names) + 1))
    for name, own in zip(index.names, np.split(rows, bounds[1:-1]), strict=True):
        if len(own) and own[0, 0] >= 0:
            own[:] = places_of(own, groups[name].arrays["rows"])
    tracks = [
        MappedFrames(groups[name].arrays["vectors"], groups[name].offsets["vectors"])
        for name in index.names
    ]
    return ClipFeed(tracks, index.track, rows, compute)


def augment(clips: Tensor) -> Tensor:
    """Flip, shift and brighten uint8 clips, all frames of a clip alike."""
    count, frames, side = clips.shape[:3]
    device, max_shift = clips.device, max(1, side // 16)
    shifts = torch.randint(-max_shift, max_shift + 1, (2, count, 1), device=device)
    rows, columns = (torch.arange(side, device=device) + shifts).clamp_(0, side - 1)
    flip, light = torch.rand(2, count, 1, device=device)
    columns = torch.where(flip < 0.5, side - 1 - columns, columns)
    source = (rows[:, :, None] * side + columns[:, None, :]).view(count, 1, -1, 1)
    moved = clips.flatten(2, 3).gather(2, source.expand(-1, frames, -1, 3)).view(clips.shape)
    return (moved * (0.8 + 0.4 * light).view(-1, 1, 1, 1, 1)).round_().clamp_(max=255).byte()

"""The mood of a track, from its valence."""

import numpy as np

NEUTRAL_BOUND = 0.3


def mood_of(valence: np.ndarray) -> int | None:
    """The band with the longest run; ties go to more frames in all, then to the earlier run."""
    valid = valence[np.abs(valence) <= 1]
    if not len(valid):
        return None
    bands = 1 + (valid > NEUTRAL_BOUND).astype(np.int8) - (valid < -NEUTRAL_BOUND)
    starts = np.flatnonzero(np.diff(bands, prepend=-1))
    lengths = np.diff(starts, append=len(bands))
    longest = bands[starts[lengths == lengths.max()]]
    return int(longest[np.bincount(bands)[longest].argmax()])

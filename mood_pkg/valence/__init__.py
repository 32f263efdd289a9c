"""The second paper: features, mRMR and SVR."""

from mood_pkg.valence.mrmr import MRMR

__all__ = ["MRMR"]

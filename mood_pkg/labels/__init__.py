"""Moods, splits and the clip index."""

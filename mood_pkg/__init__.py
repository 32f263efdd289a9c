"""Mood research on face video."""

__version__ = "0.2.0"

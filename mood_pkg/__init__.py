"""Mood research on face video."""

__version__ = "0.1.0"

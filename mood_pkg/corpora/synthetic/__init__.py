"""Drawn corpora in the real layouts, for the demo and the tests."""

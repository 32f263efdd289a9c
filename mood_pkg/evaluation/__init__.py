"""Scores, intervals and tables, for both papers."""

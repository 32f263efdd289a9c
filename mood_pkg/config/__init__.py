"""Strict, frozen settings. `settings` needs only the standard library; `load` reads the files."""

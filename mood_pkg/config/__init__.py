"""Strict, frozen settings. `load` reads the files, and checks them against `schema`."""

"""One reader for each corpus; `read` picks it."""

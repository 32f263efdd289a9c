"""The HTML pages, each one file that works offline."""

"""A study: its grid of runs, the jobs that make them, and what is made of their results."""

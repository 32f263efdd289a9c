"""The grid of runs, the jobs that each paper asks for, and the checks before a study."""

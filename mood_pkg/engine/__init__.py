"""Keys, jobs, locks, SLURM, publishing and cleaning. It knows nothing of moods."""

"""Each benchmark times one thing beside its baselines, in one run."""

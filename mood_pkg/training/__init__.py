"""One loop for every network, and what each network trains on."""

"""Running an exported model on new recordings."""

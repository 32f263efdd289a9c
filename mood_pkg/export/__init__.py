"""Model folders: all that `mood predict` needs, as safetensors and JSON."""

"""Pictures, video and faces."""

"""What a stream's packets tell before they are decoded: timestamps, seams, losses, and whether a camera is healthy."""

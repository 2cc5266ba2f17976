"""What a stream's packets tell before they are decoded: seams, losses, and whether a camera is healthy."""

"""Private: the chroma adapter."""

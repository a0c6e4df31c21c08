"""Private: the qdrant adapter."""

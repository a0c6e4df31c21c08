"""Private: the pgvector adapter."""

"""Private: the milvus adapter."""

"""Private: the checks, one file a group."""

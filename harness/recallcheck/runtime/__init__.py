"""Private: starting, stopping and cleaning up after servers."""

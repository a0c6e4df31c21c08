"""Private: results and their presentation."""

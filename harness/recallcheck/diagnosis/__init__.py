"""From a broken program to its cause, by experiment."""

"""Private: one folder an engine, with its client calls and how it starts."""

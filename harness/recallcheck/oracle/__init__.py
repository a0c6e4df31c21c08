"""The reference, and how each kind of answer is held to it."""

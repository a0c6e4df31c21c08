"""Replays an export on several targets. It has no public name."""

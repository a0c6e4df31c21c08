"""Plausibly broken stores, which prove that the contract catches faults. See docs/mutants.md."""

"""What the contract runs on: a view of an engine, or a user's store."""

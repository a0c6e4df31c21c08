"""The pytest plugin. It has no public name: its fixtures and options are in docs/your-store.md."""

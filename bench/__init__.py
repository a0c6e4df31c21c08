"""The benchmarks of docs/performance.md. Each is a ratio to something measured beside it."""

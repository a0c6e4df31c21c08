"""Private: the native and normalized views over a driver, and the fakes."""

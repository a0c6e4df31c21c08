"""Private: values, the protocol, validation and scoring."""

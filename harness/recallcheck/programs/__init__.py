"""Lists of steps: how they are enumerated, drawn, played, shrunk and printed."""

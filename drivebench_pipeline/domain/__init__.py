"""The rows of the lake and the pure functions on them. Nothing here does I/O."""

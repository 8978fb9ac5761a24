"""Pure functions over immutable data: no I/O, clock, randomness or logging."""

"""Gets per-test results out of a command, without changing what it does."""

"""What the process exits with."""

EXIT_CODES = {"pass": 0, "fail": 2, "unknown": 3}

"""The machine: the native engine, files, locks, the clock and progress."""

"""Effects: the filesystem, the store, locks and child processes."""

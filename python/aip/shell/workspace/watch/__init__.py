"""The optional watcher, which tells scans where to look."""

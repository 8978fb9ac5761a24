"""Git's trees, index and patches, as values."""

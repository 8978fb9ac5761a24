"""States from Git revisions, other directories and patches, and commits from states."""

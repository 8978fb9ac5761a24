"""All talk with Git."""

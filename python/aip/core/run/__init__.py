"""What may run, how it is stopped, and what would lead it out of its copy."""

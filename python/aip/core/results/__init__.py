"""What the API returns, and its JSON."""

"""What a scan records, and what a restore may write."""

"""What users configure: `aip.toml`, and which paths are ignored."""

"""The MCP server: `aip.Repository` as tools for a coding agent."""

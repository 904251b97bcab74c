"""`crwctl mcp`."""

"""The `claude` backend, for Claude Code. The entry point is `backend`."""

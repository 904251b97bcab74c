"""The `codex` backend, for the Codex CLI. The entry point is `backend`."""

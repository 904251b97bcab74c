"""The `acp` backend, for any Agent Client Protocol agent. `backend` starts one `proxy` process per turn."""

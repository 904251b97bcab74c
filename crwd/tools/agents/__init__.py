"""Adapters for agent programs. Each implements `backend.Backend`."""

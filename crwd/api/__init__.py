"""The public requests, and their handlers."""

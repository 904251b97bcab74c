"""What the daemon and its clients share. Every command imports it, so it must not import pydantic."""

"""A run as a whole, from its start to its cleanup."""

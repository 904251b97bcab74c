"""Formats results as human-readable text."""

"""Clients of issue trackers."""

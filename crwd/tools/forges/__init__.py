"""Clients of the services that host pull requests."""

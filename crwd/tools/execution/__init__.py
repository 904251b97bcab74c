"""Detached processes, their environment, and the runner of a plan's commands."""

"""Adapters for external systems: processes, git, forges, issue trackers, agents and user-written files."""

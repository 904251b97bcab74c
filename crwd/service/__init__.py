"""The daemon as an operating-system process."""

"""crwd delivers a milestone of issues with coding agents."""

__version__ = "0.2.0"

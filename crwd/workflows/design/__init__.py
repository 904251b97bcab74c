"""The design of a milestone, its audit, and its re-plans."""

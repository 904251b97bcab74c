"""The close of a milestone: final gate, crosscheck, reflection, audit and report."""

from crwd.workflows.close.sequence import close_milestone

__all__ = ["close_milestone"]

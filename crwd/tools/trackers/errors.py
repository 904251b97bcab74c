"""Errors for a selection of issues that a tracker cannot import."""

from crwd.errors import InputError


class UnknownMilestoneError(InputError):
    reason = "unknown_milestone"


class UnknownLabelError(InputError):
    reason = "unknown_label"


class TooManyIssuesError(InputError):
    reason = "too_many_issues"

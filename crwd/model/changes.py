"""A change, identified by its content and not by a commit."""

from typing import NamedTuple

from crwd.model.base import Model


class LineEdit(NamedTuple):
    """A line that a change adds to a file, or removes from it. A file without lines has its blob instead."""

    # Hashes. The line's comes first, so that the smallest edits are a uniform sample.
    line: str
    file: str
    is_added: bool

    @property
    def inverse(self) -> LineEdit:
        return LineEdit(self.line, self.file, not self.is_added)


class Fingerprint(Model):
    """Recognises a change after a squash or a rebase, and in a clone that never had its commit."""

    # A sample of its edits, and how many lines it removes in all.
    edits: tuple[LineEdit, ...]
    removed_count: int
    # The paths that it changes, or none if they are too many to be worth searching by.
    paths: tuple[str, ...]


class CommitEdits(NamedTuple):
    commit: str
    # Whether crwd made it, or the commit that it is a copy of.
    is_own: bool
    # Whether its subject says that it reverts something.
    is_revert: bool
    edits: frozenset[LineEdit]

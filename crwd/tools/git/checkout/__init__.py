"""A working directory that reads the user's objects, but cannot modify the user's repository.

Its `.git` (`GitDirectory`) exists for the agents and commands that run there. crwd itself reads and writes
the files through the user's git directory and a private index (`SnapshotIndex`) in the parent directory.
"""

from crwd.tools.git.checkout.checkout import Checkout
from crwd.tools.git.checkout.files import remove_path
from crwd.tools.git.checkout.scope import Scope
from crwd.tools.git.checkout.work_tree import SnapshotError

__all__ = ["Checkout", "Scope", "SnapshotError", "remove_path"]

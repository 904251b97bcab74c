"""The state of a checkout before an agent worked in it, and its stored form."""

import json
from dataclasses import dataclass, field
from typing import Self

# The fields whose key in the `baseline` file differs from their name.
_KEYS_BY_FIELD = {"setup_artifacts": "litter", "fingerprints": "settled"}
_FIELDS_BY_KEY = {key: name for name, key in _KEYS_BY_FIELD.items()}


@dataclass
class Baseline:
    tree: str = ""
    submodules: list[str] = field(default_factory=list)
    # The blob of each .gitattributes file.
    attributes: dict[str, str] = field(default_factory=dict)
    # Untracked paths that setup created. The path of a nested repository or unreadable directory ends in "/".
    setup_artifacts: list[str] = field(default_factory=list)
    # Paths that count as unchanged while they have this fingerprint.
    fingerprints: dict[str, str] = field(default_factory=dict)
    # A setup artifact without a fingerprint counts as unchanged unless its mtime is later than this.
    setup_end_ns: int = 0
    # The setup artifacts that no .gitignore matched.
    unignored_artifacts: list[str] = field(default_factory=list)
    # The files from `copy`, which snapshots always omit.
    copied_files: list[str] = field(default_factory=list)
    # The user's git directory for each submodule that crwd populated.
    module_directories: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        # Release 0.1.0 stored the copied files among the setup artifacts, so any of those may be a secret.
        stored.setdefault("copied_files", [path for path in stored.get("litter", ()) if path[-1] != "/"])
        return cls(**{_FIELDS_BY_KEY.get(key, key): stored[key] for key in stored})

    def to_json(self) -> str:
        return json.dumps({_KEYS_BY_FIELD.get(name, name): value for name, value in vars(self).items()})

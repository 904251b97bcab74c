"""Writes a generated plan to its file."""

import os

from crwd.errors import Refusal


def write_plan_file(text: str, path: str, *, overwrite: bool) -> None:
    """Write `text` to `path`. After any failure, the file is either complete or unchanged."""
    real_path = os.path.realpath(path)
    try:
        if overwrite and os.path.exists(real_path):
            temporary_path = f"{real_path}.{os.getpid()}.new"
            _create_file(temporary_path, text)
            os.chmod(temporary_path, os.stat(real_path).st_mode)
            os.replace(temporary_path, real_path)
        else:
            _create_file(real_path, text)
    except FileExistsError:
        raise Refusal(
            "file_exists", f"{path} already exists. Add --force, or choose another file with -o FILE."
        ) from None
    except OSError as error:
        raise Refusal("bad_output", f"Cannot write {path}: {error.strerror}.") from None


def _create_file(path: str, text: str) -> None:
    with open(path, "xb") as stream:
        try:
            stream.write(text.encode())
            stream.flush()
        except BaseException:
            os.unlink(path)
            raise

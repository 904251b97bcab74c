from tests.tools.conftest import repository, tmp_shell, user

__all__ = ["repository", "tmp_shell", "user"]

import pytest

from crwd.errors import Refusal
from crwd.journal.reserve import RESERVE_BYTES, DiskReserve


def test_reserve_occupies_space_until_released(tmp_path):
    reserve = DiskReserve(tmp_path)
    reserve.allocate_space()
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [RESERVE_BYTES]
    assert (reserve.release_space(), reserve.release_space()) == (True, False)


def test_failed_allocation_is_refused(tmp_path):
    with pytest.raises(Refusal) as raised:
        DiskReserve(tmp_path / "missing").allocate_space()
    assert raised.value.reason == "disk_full"

import pytest

from hunter.jobs.link import UnreachableError
from hunter.jobs.shell import REMOTE, Connection


class Cut(Connection):
    """A connection that drops after so many bytes."""

    def __init__(self, scripts, after):
        super().__init__("It said")
        self._argv = ["bash", "-c", f"dd bs=1 count={after} status=none | {REMOTE} > /dev/null"]
        self._scripts = scripts

    async def _connect(self):
        await self._log_in(self._argv, self._scripts, 30)


async def test_scripts_that_arrive_in_part_are_not_run(tmp_path):
    connection = Cut([f"touch {tmp_path}/ran", "#" * 2000], after=1000)
    with pytest.raises(UnreachableError):
        await connection._call(":")
    assert not (tmp_path / "ran").exists()

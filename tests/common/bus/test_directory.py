import os

import pytest

from common.bus.directory import Bus
from common.errors import UsageError
from tests.support.processes import NOBODY


def test_a_new_bus_is_private(bus):
    assert Bus(str(bus / "new")).directory.stat().st_mode & 0o777 == 0o700


def test_a_bus_that_everyone_can_write_to_is_refused(bus, start, clip):
    bus.chmod(0o1777)
    assert "everyone can write" in start("decode", "-i", clip(), "--channel", "a", "--bus", bus).wait(2).log


def test_another_users_bus_is_refused(bus):
    if os.geteuid() == 0:
        os.chown(bus, NOBODY, NOBODY)
    with pytest.raises(UsageError, match="belongs to user"):
        Bus(str(bus) if os.geteuid() == 0 else "/usr")

import signal
import time

import pytest

from common.errors import FramebusError
from common.process.isolated import call_isolated


def test_an_isolated_call_may_crash_or_hang():
    assert call_isolated(30, divmod, 7, 2) == (3, 1)
    with pytest.raises(FramebusError, match="crashed: Killed"):
        call_isolated(30, signal.raise_signal, signal.SIGKILL)
    with pytest.raises(FramebusError, match="hung"):
        call_isolated(0.3, time.sleep, 60)

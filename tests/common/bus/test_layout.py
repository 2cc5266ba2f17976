import pytest
from msgspec.structs import replace

from common.bus.layout import Y_TILED, Layout
from common.errors import ProtocolError

GOOD = Layout(300, 300, 196608, (0, 122880), (384, 384), Y_TILED)  # as Intel's driver exports it


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"modifier": Y_TILED + 4}, "compressed"),
        ({"pitches": (256, 256)}, "pitches"),
        ({"pitches": (300, 300)}, "pitches"),
        ({"pitches": (384, 512)}, "pitches"),
        ({"pitches": (512, 512)}, "offsets"),
        ({"offsets": (122880, 0)}, "offsets"),
        ({"offsets": (0, 384 * 300)}, "offsets"),
        ({"offsets": (0, 10 * 122880)}, "do not fit"),
        ({"size": 4096}, "do not fit"),
    ],
)
def test_layouts_that_the_driver_would_accept_are_refused(change, complaint):
    GOOD.check()
    with pytest.raises(ProtocolError, match=complaint):
        replace(GOOD, **change).check()

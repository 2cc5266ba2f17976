"""A text file means the same in each encoding."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from common.errors import UsageError
from common.text import read_secret, read_text

WINDOWS_1252 = bytes(range(32, 256)).decode("cp1252", "ignore")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "file"
    return lambda data: (path.write_bytes(data), str(path))[1]


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_comes_back_as_it_was(saved, text, encoding):
    assert read_text(saved(text.encode(encoding))) == text


@given(st.lists(st.tuples(st.sampled_from(WINDOWS_1252), st.text("abc1 ", min_size=1)).map("".join)).map("".join))
@example("pässwörd€")
@example("é")
@example("Straße_süd.mp4\r\ncaméra 2.mp4\r\n")
def test_windows_1252_comes_back_as_it_was(saved, text):
    assert read_text(saved(text.encode("cp1252"))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_password_loses_only_its_line_end(saved, encoding):
    assert read_secret(saved(" sœur £5 \r\n".encode(encoding)), None) == " sœur £5 "


def test_a_binary_file_is_refused(saved):
    with pytest.raises(UsageError, match="is not text"):
        read_text(saved(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"))

"""An input is known by its content, under any name."""

import os
import random
import shutil

import pytest
from PIL import Image

from framebus_tools.run.archive.manifest import sources_in
from framebus_tools.run.jobs.identity import source_of

CONTENT = random.Random(1).randbytes(1 << 20)


@pytest.mark.parametrize("changed", [0, len(CONTENT) // 2, len(CONTENT) - 1, len(CONTENT)])
def test_a_file_is_known_by_its_content(changed, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(CONTENT)
    before = source_of(str(path))
    assert source_of(str(shutil.copy(path, tmp_path / "b.mp4"))) == before
    path.write_bytes(CONTENT[:changed] + b"?" + CONTENT[changed + 1 :])
    assert source_of(str(path)) != before


def test_a_folder_is_known_by_its_images(tmp_path):
    def folder(name, colour, image="1.bmp"):
        (path := tmp_path / name).mkdir()
        Image.new("RGB", (8, 8), colour).save(path / image)
        (path / "notes.txt").write_text(name)
        return source_of(str(path))

    assert folder("a", "red") == folder("moved", "red")
    assert len({folder("b", "red"), folder("c", "blue"), folder("d", "red", "2.bmp")}) == 3


def test_a_pipe_is_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        source_of(str(tmp_path / "pipe"))


def test_a_folder_without_a_manifest_has_no_sources(tmp_path):
    assert sources_in(tmp_path) == {}

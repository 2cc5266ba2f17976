import logging

import pytest

from infer_node.settings import NodeSettings
from infer_node.stage.device import Device

DAMAGE = {
    "a zeroed block": lambda data: data[:4096] + bytes(4096) + data[8192:],
    "one bit": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "cut short": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
}


@pytest.fixture
def from_cache(model, tmp_path, caplog):
    caplog.set_level(logging.WARNING)

    def open_stage():
        settings = NodeSettings(model=str(model), cache_dir=str(tmp_path))
        with Device(settings) as device:
            stage = device.open_stage(settings)
            stage.close()
            assert stage.warning == ""
            return "from the cache" in stage.summary

    assert (open_stage(), open_stage(), caplog.text) == (False, True, "")
    return open_stage


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_noticed_and_compiled_again(from_cache, tmp_path, caplog, damage):
    for blob in tmp_path.rglob("*.blob"):
        blob.write_bytes(DAMAGE[damage](blob.read_bytes()))
    assert (from_cache(), from_cache()) == (False, True)
    assert "is damaged, so the model is compiled again" in caplog.text


def test_a_file_whose_writer_died_before_its_checksum_is_not_trusted(from_cache, tmp_path):
    for checksum in tmp_path.rglob("*.crc32"):
        checksum.unlink()
    assert (from_cache(), from_cache()) == (False, True)


def test_a_damaged_reference_is_made_again(from_cache, tmp_path, caplog):
    (reference,) = tmp_path.rglob("*.npz")
    reference.write_bytes(bytes(reference.stat().st_size))
    assert from_cache()
    assert f"{reference} is damaged" in caplog.text
    assert any(reference.read_bytes())

"""Writes the H.264 that cameras send and x264 does not: picture order count type 0, no VUI, and field pictures.

A key frame is flat grey, and every other frame repeats it.
"""

_MACROBLOCKS = 4  # across, and down
_SLICE_TYPES = {"P": 5, "B": 6, "I": 7}


def _ue(value):
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def _nal(header, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    payload = int(bits, 2).to_bytes(len(bits) // 8)
    assert b"\0\0\0" not in payload
    assert b"\0\0\1" not in payload
    return b"\0\0\0\1" + bytes([header]) + payload


def _parameter_sets(fields):
    main_at_level_4 = f"{77:08b}{0:08b}{40:08b}"
    counts = _ue(0) + _ue(4) + _ue(0) + _ue(4) + _ue(2) + "0"  # 8 bits each for frame_num and the order; 2 references
    size = _ue(_MACROBLOCKS - 1) + _ue(_MACROBLOCKS // (1 + fields) - 1) + ("00" if fields else "1")
    return _nal(0x67, main_at_level_4 + counts + size + "100") + _nal(0x68, "11" + "00" + "111" + "000" + "111" + "000")


def _slice(kind, frame_num, order, field):
    bits = _ue(0) + _ue(_SLICE_TYPES[kind]) + _ue(0) + f"{frame_num:08b}" + ("" if field is None else f"1{field}")
    bits += {"I": _ue(0), "P": "", "B": ""}[kind] + f"{order:08b}" + {"I": "00", "P": "000", "B": "1000"}[kind] + "1"
    count = _MACROBLOCKS**2 // (1 if field is None else 2)
    flat = _ue(3) + _ue(0) + "1" + "1"  # predicted from the mean of its neighbours, with no residual
    return _nal({"I": 0x65, "P": 0x41, "B": 0x01}[kind], bits + (flat * count if kind == "I" else _ue(count)))


def packets(order, fields=False):
    """One GOP, as (bytes, index in display order). `order` has those indices, in the order of decoding."""
    references = 0
    for position, index in enumerate(order):
        kind = "I" if position == 0 else "B" if index < max(order[:position]) else "P"
        for field in (0, 1) if fields else (None,):
            own = "P" if kind == "I" and field else kind
            header = _parameter_sets(fields) if own == "I" else b""
            yield header + _slice(own, references, 2 * index + (field or 0), field), index
        references += kind != "B"

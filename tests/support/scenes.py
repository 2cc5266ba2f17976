"""Made-up detections for the tracker. Frames are 1000×500."""

from framebus.checks import checked_message


def person(x, y=300, score=0.9, label="p", width=80, height=200):
    """With their feet at (x, y)."""
    box = [float(side) for side in (x - width / 2, y - height, x + width / 2, y)]
    return {"box": box, "score": score, "class_id": sum(label.encode()), "label": label}


def det(number, objects, fps=25, **changes):
    header = {"v": 1, "channel": "gate", "node": "n", "seq": number, "epoch": "a", "frame": number}
    body = {"pts": number / fps, "time": 1e9 + number / fps, "width": 1000, "height": 500, "objects": objects}
    return checked_message("det", header | body | changes)


def status(state, **changes):
    counters = dict.fromkeys(("decoded", "analysed", "skipped", "dropped", "errors", "reconnects"), 0)
    texts = dict.fromkeys(("reason", "decoder", "frames", "model"), "")
    header = {"v": 1, "channel": "gate", "node": "n", "seq": 0}
    return checked_message("status", header | texts | counters | {"state": state} | changes)


def walk(xs, fps=25, first=0, changes=(), **who):
    """Someone at each x in turn. None is nobody."""
    return [
        det(number, [] if x is None else [person(x, **who)], fps, **dict(changes)) for number, x in enumerate(xs, first)
    ]

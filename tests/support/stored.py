"""Messages, as they are stored in JSON Lines."""

import json

CAR = {"box": [1.0, 2.0, 3.0, 4.0], "score": 0.5, "class_id": 2, "label": "car"}


def frame(number, **changes):
    header = {"v": 1, "channel": "gate", "node": "n", "seq": number, "epoch": "e", "frame": number}
    return header | {"pts": number / 25, "time": number / 25, "width": 8, "height": 6, "objects": [CAR]} | changes


def line(number, **changes):
    return json.dumps(frame(number, **changes), ensure_ascii=False) + "\n"


def lines(count, **changes):
    return "".join(line(number, **changes) for number in range(count))

import msgpack
import pytest

from framebus.backlog import Backlog


def left_of(messages):
    """Each message is a topic and a state. The result is the places of those that a late reader gets."""
    backlog = Backlog()
    for seq, (topic, state) in enumerate(messages):
        backlog.add(("ipc://node", [topic.encode(), msgpack.packb({"seq": seq, "state": state, "lines": state})]))
    return [msgpack.unpackb(backlog.take()[1][1])["seq"] for _ in range(len(backlog))]


@pytest.mark.parametrize(
    ("kind", "left"),
    [("det", [4]), ("preview", [4]), ("status", [1, 2, 4]), ("count", [1, 2, 4]), ("event", [0, 1, 2, 3, 4])],
)
def test_only_frames_previews_and_repeated_states_are_replaced(kind, left):
    assert left_of((f"{kind}/gate/", state) for state in "aabaa") == left


def test_channels_keep_their_turns_and_a_last_frame_comes_before_the_end():
    frames = [("det/gate/", ""), ("det/yard/", ""), ("det/gate/", "")]
    assert left_of([*frames, ("status/gate/", "ended"), ("status/yard/", "ended")]) == [2, 1, 3, 4]

import pytest

from common.errors import UsageError
from framebus_tools.cli.analyse import arguments_for


@pytest.mark.parametrize(
    ("options", "arguments", "environment"),
    [
        ({"crop": ["0", "0", "0.5", "1"]}, ["--crop=0,0,0.5,1"], {}),
        ({"input_size": ["320", "240"]}, ["--input-size=320x240"], {}),
        ({"ffmpeg_option": ["a=1", "b=2"]}, ["--ffmpeg-option=a=1", "--ffmpeg-option=b=2"], {}),
        ({"password": "--loop"}, ["--password=--loop"], {}),
        ({"motion_gate": False}, [], {"FRAMEBUS_MOTION_GATE": "False"}),
    ],
)
def test_keywords_become_the_options_of_run(options, arguments, environment):
    assert arguments_for([], options) == (["--format=jsonl", "--log-format=json", *arguments], environment)


@pytest.mark.parametrize(
    ("sources", "options", "complaint"),
    [
        ([], {"treshold": "1"}, "did you mean threshold"),
        ([], {"format": "text"}, "no option format"),
        ([], {"loop": "no"}, "must be True or False"),
        ([], {"fps": True}, "cannot be True or False"),
        (["rtsp://a.example/1,rtsp://b.example/1"], {}, "give a list"),
    ],
)
def test_a_mistake_is_named(sources, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        arguments_for(sources, options)

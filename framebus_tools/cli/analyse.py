"""The child of `framebus.analyse`: reads its sources and options from a pipe, and becomes `framebus run`."""

import difflib
import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import click

from common.errors import INTERRUPTED, FramebusError, UsageError
from common.log import FORMAT_VARIABLE, start_logging
from common.process.signals import STOP_SIGNALS
from decoder_node.sources import address
from decoder_node.sources.source import split_inputs
from framebus_tools.cli import command
from framebus_tools.cli.flags import without_values
from infer_node import skip_model_converter

_GRACE_SECONDS = 10.0
_OURS = ("input", "format", "log_format", "resume")  # a resumed run would yield nothing for the inputs that it skips


def arguments_for(sources: list[str], options: Mapping[str, Any]) -> tuple[list[str], dict[str, str]]:
    """The arguments of `run`, and its environment: only a variable can turn off a flag that the site turns on."""
    flags = {
        name[2:].replace("-", "_"): flag
        for flag in command.run.params
        for name in flag.opts
        if isinstance(flag, click.Option) and name.startswith("--") and flag.name not in _OURS
    }
    arguments, environment = ["--format=jsonl", "--log-format=json", *map(_input, sources)], {}
    for name, value in options.items():
        if not (flag := flags.get(name)):
            guess = "".join(f": did you mean {other}?" for other in difflib.get_close_matches(name, flags, 1))
            raise UsageError(f"analyse has no option {name}{guess}")
        if flag.is_flag != isinstance(value, bool):
            raise UsageError(f"{name} {'must' if flag.is_flag else 'cannot'} be True or False")
        if flag.is_flag:
            environment[str(flag.envvar)] = str(value)
        else:
            arguments += (f"{flag.opts[-1]}={text}" for text in _texts(flag, value))
    return arguments, environment


def _texts(flag: click.Option, value: str | list[object]) -> Iterator[str]:
    texts = [value] if isinstance(value, str) else list(map(str, value))
    yield from texts if flag.multiple else [("x" if flag.name in ("input_size", "tiles") else ",").join(texts)]


def _input(source: str) -> str:
    """`run` splits at commas what is neither a file nor an address."""
    if split_inputs(source) == [source]:
        return f"--input={source}"
    if not address.ADDRESS.match(source.strip()):
        return f"--input=file://{quote(os.fsencode(source))}"
    if "," in source:
        raise UsageError("an address could be read as two sources: give a list, or write its comma as %2C")
    return f"--input={source.strip()}"


def _end_with(parent: int) -> None:
    """The kernel's parent-death signal would come as soon as the caller's thread ended."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(INTERRUPTED)


def _run(request: int) -> int:
    try:
        with open(request, "rb") as pipe:
            arguments, environment = arguments_for(*json.load(pipe))
        os.environ.update(environment)
        with suppress(click.Abort):
            command.run.main(arguments, "framebus run", standalone_mode=False)
        return INTERRUPTED
    except SystemExit as ending:
        return int(ending.code or 0)
    except click.ClickException as error:
        logging.error("%s", without_values(error).rpartition("Error: ")[2].strip())
        return error.exit_code
    except FramebusError as error:
        logging.error("%s", error)
        return error.exit_status


def main(parent: int, request: int) -> int:
    """`run` takes a signal for the normal end of a camera. For a caller that still reads, it is a failure."""
    threading.Thread(target=_end_with, args=(parent,), name="parent", daemon=True).start()
    os.environ[FORMAT_VARIABLE] = "json"
    start_logging("framebus")
    skip_model_converter()
    signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer)
    status = _run(request)
    with suppress(BlockingIOError):
        if not status and set(os.read(signals, 1 << 16)) & set(STOP_SIGNALS):
            return INTERRUPTED
    return status


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

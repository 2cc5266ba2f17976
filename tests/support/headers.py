"""Checks a cffi ABI-mode binding against the library's real headers, with the C compiler."""

import subprocess
from pathlib import Path

import pytest

from tests.support.processes import program


def assertions(ffi, constants):
    """One for each constant, each struct's size, and each named field's offset and size."""
    checks = [f"{name} == {value}" for name, value in constants.items()]
    for name in ffi.list_types()[0]:
        checks.append(f"sizeof({name}) == {ffi.sizeof(name)}")
        for path, offset, size in _fields(ffi, ffi.typeof(name)):
            checks += [f"offsetof({name}, {path}) == {offset}", f"sizeof((({name} *)0)->{path}) == {size}"]
    return checks


def compile_errors(headers, checks):
    if missing := [header for header in headers if not Path("/usr/include", header).exists()]:
        pytest.skip(f"needs the headers {missing} (libva-dev, libvpl-dev, libffmpeg-nvenc-dev)")
    lines = [f"#include <{header}>" for header in ("stddef.h", *headers)]
    lines += [f'_Static_assert({check}, "{check}");' for check in checks]
    command = [program("gcc"), "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr


def _fields(ffi, struct, prefix="", base=0):
    for name, field in struct.fields:
        if name.startswith("_"):
            continue
        path, offset, kind = prefix + name, base + field.offset, field.type
        yield path, offset, ffi.sizeof(kind)
        if kind.kind == "array":
            path, kind = f"{path}[0]", kind.item
        if kind.kind in ("struct", "union"):
            yield from _fields(ffi, kind, f"{path}.", offset)

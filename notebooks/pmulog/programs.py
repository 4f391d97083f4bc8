"""Finds and runs the programs that cargo builds."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

StrPath = str | os.PathLike[str]
TARGET = Path(__file__).resolve().parents[2] / "target"


class ProgramError(RuntimeError):
    """A program is missing, or failed. The text is its own message."""


def find(name: str) -> str:
    """Looks in $PMULOG_BIN, then in this repository's builds, then on PATH."""
    places = [os.environ.get("PMULOG_BIN"), TARGET / "release", TARGET / "debug", *os.get_exec_path()]
    found = shutil.which(name, path=os.pathsep.join(str(place) for place in places if place))
    if found is None:
        raise ProgramError(f"{name} is not built: run `cargo build --workspace`, or set PMULOG_BIN to its directory")
    return found


def run(name: str, *arguments: StrPath) -> bytes:
    done = subprocess.run([find(name), *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise ProgramError(done.stderr.decode(errors="replace").strip() or f"{name} ended with {done.returncode}")
    return done.stdout


@functools.cache
def _session_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pmulog-")


def scratch() -> Path:
    """A new directory, which is removed when Python exits."""
    return Path(tempfile.mkdtemp(dir=_session_directory().name))

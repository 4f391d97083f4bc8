"""Example data from the repository's simulator. None of it was measured."""

from pathlib import Path
from typing import Literal

from .programs import run, scratch


def simulated(scenario: Literal["server", "loads", "fleet"], *flags: str) -> Path:
    """A made-up recording, or for "fleet" a directory of them. `simulate --help` says what is planted in each."""
    path = scratch() / f"simulated-{scenario}"
    run("simulate", scenario, path, *flags)
    return path

"""The tables of `analyze` as polars frames. Every formula stays in `analyze`."""

from .examples import simulated
from .programs import ProgramError
from .reports import Dataset, Finding, Report, convert

__all__ = ["Dataset", "Finding", "ProgramError", "Report", "convert", "simulated"]

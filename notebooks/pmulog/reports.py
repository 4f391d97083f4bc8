"""Reports and converted datasets."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from .programs import StrPath, run, scratch

Kind = Literal["info", "counters", "smi", "freq", "profile", "mem", "branch", "cache", "fleet"]


def _absolute(path: StrPath) -> Path:
    """An absolute path cannot be taken for a flag, and survives a change of directory."""
    return Path(path).expanduser().absolute()


class Finding(NamedTuple):
    level: Literal["warning", "notice", "result", "note"]
    text: str


class Report:
    """`Report("smi", "run.pmu", "--from", "10s")["smis"]` is the table `smis` of that command.

    Showing a report shows its findings. A value that was not measured is None or null, never 0.
    """

    def __init__(self, kind: Kind, source: StrPath, *flags: str) -> None:
        self._command: list[StrPath] = [kind, _absolute(source), *flags]
        self._tables: dict[str, pl.DataFrame] = {}
        head = json.loads(self._fetch("summary", "json"))
        self.summary: dict[str, bool | int | float | str | None] = head["summary"]
        self.findings = [Finding(finding["level"], finding["text"]) for finding in head["findings"]]

    def _fetch(self, table: str, form: str) -> bytes:
        return run("analyze", *self._command, "--table", table, "--format", form)

    def __getitem__(self, table: str) -> pl.DataFrame:
        """Comes as Parquet, so that even a table without rows has its columns and their types."""
        if table not in self._tables:
            self._tables[table] = pl.read_parquet(self._fetch(table, "parquet"))
        return self._tables[table]

    def __repr__(self) -> str:
        return "\n".join(f"{level:>7}  {text}" for level, text in self.findings) or "No findings."


@dataclass(frozen=True)
class Dataset:
    """A directory that `analyze convert` wrote. It can be the source of a `Report`."""

    directory: Path

    def __fspath__(self) -> str:
        return str(self.directory)

    def tables(self) -> list[str]:
        return sorted({file.parents[1].name for file in self.directory.glob("*/date=*/*.parquet")})

    def _files(self, table: str) -> list[Path]:
        files = sorted((self.directory / table).glob("date=*/*.parquet"))
        if not files:
            raise KeyError(f"{self.directory} has no table {table}; it has {', '.join(self.tables())}")
        return files

    def scan(self, table: str) -> pl.LazyFrame:
        return pl.scan_parquet(self._files(table), glob=False, hive_partitioning=False)

    def describe(self, table: str) -> pl.DataFrame:
        """The columns of a table, with the meanings that its Parquet footer holds."""
        with self._files(table)[0].open("rb") as file:
            meanings = json.loads(pl.read_parquet_metadata(file)["pmulog"])["columns"]
        rows = [(name, str(kind), meanings.get(name)) for name, kind in self.scan(table).collect_schema().items()]
        return pl.DataFrame(rows, schema=["column", "type", "meaning"], orient="row")


def convert(source: StrPath, directory: StrPath | None = None) -> Dataset:
    """Adds `source` to `directory`, by default a temporary one. A converted directory is taken as it is."""
    source = _absolute(source)
    if directory is None and any(source.glob("recordings/date=*")):
        return Dataset(source)
    dataset = Dataset(scratch() if directory is None else _absolute(directory))
    run("analyze", "convert", source, "-o", dataset)
    return dataset

"""What the Python tests share: the programs under test, simulated inputs, and missing tools."""

import importlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.setdefault("PMULOG_BIN", str(REPOSITORY / "target/debug")))


def run(program, *arguments):
    done = subprocess.run([PROGRAMS / program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(*arguments):
    return json.loads(run("analyze", *arguments, "--format", "json"))


def nearly(rows):
    """Sums of floats depend on their order. Everything else must be exact."""
    return [
        {key: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value for key, value in row.items()}
        for row in rows
    ]


def missing(what):
    """`.ci/run` installs every tool, so there the lack of one is a failure."""
    if "PMULOG_REQUIRE_TOOLS" in os.environ:
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"needs {what}")


def tool(name):
    return shutil.which(name) or missing(name)


def module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(f"the Python package {name}")


def corpus(path):
    if "PMULOG_CORPUS" not in os.environ:
        pytest.skip("needs the corpus in $PMULOG_CORPUS")
    return Path(os.environ["PMULOG_CORPUS"]) / path


def pytest_runtest_logreport(report):
    if report.skipped and "PMULOG_SKIP_LOG" in os.environ:
        with open(os.environ["PMULOG_SKIP_LOG"], "a") as log:
            print(f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}", file=log)


def simulate(directory, scenario, *flags):
    path = directory.mktemp(scenario) / scenario
    run("simulate", scenario, path, *flags)
    return path


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """SMIs of 112 µs at 3.05 s and every 8 s on, three of 1.9 ms, and 1,800 MHz on CPUs 0-3 from 16 s to 18 s."""
    return simulate(tmp_path_factory, "server", "--cpus", "8", "--seconds", "40", "--samples", "4000")


@pytest.fixture(scope="session")
def loads(tmp_path_factory):
    return simulate(tmp_path_factory, "loads", "--cpus", "8", "--seconds", "5", "--samples", "5000")


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """host-0003 and host-0013 have the bad BIOS 2.1.0, and host-0007 is slow."""
    return simulate(tmp_path_factory, "fleet", "--hosts", "14", "--seconds", "9")

"""The notebooks run from top to bottom, on their examples and on a user's own input."""

import json
import re

import pytest

from conftest import REPOSITORY, corpus, module

NOTEBOOKS = REPOSITORY / "notebooks"
# What each must find of the truths planted in its example, and how many charts it draws.
EXPECTED = {
    "1-tour": (["read_socket", "The data's address", "0x7f10"], 2),
    "2-smi": (["33 SMIs", "every 8.00 s", "3 irregular"], 3),
    "3-frequency": (["CPUs 14-15", "thermal throttling"], 4),
    "4-load-latency": (["/dev/shm/table", "lock_book", "0x560000000040"], 3),
    "5-fleet": (["bios 2.1.0 (3 hosts)", "Host host-0007"], 3),
}


def execute(name, recording=None):
    """All the text that it shows, and its charts."""
    notebook = module("nbformat").read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells[0].source, replaced = re.subn("^RECORDING = None", f"RECORDING = {recording!r}", cells[0].source)
    assert replaced == 1
    module("nbclient").execute(notebook, cwd=str(NOTEBOOKS), startup_timeout=300)
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]
    shown = [output.get("data", {"text/plain": output.get("text")}) for output in outputs]
    return "\n".join(own["text/plain"] for own in shown), [own["image/png"] for own in shown if "image/png" in own]


def test_all_are_tested_and_stored_without_outputs():
    files = sorted(NOTEBOOKS.glob("*.ipynb"))
    assert [file.stem for file in files] == list(EXPECTED)
    assert not any(cell.get("outputs") for file in files for cell in json.loads(file.read_text())["cells"])


@pytest.mark.parametrize("name", EXPECTED)
def test_the_example(name):
    text, charts = execute(name)
    truths, chart_count = EXPECTED[name]
    assert [truth for truth in truths if truth not in text] == []
    assert len(charts) == chart_count


@pytest.mark.parametrize(
    "name, file, words",
    [
        ("2-smi", "turbostat/statscollect-adl0.txt", "No SMI"),
        ("3-frequency", "turbostat/statscollect-adl0.txt", "turbostat"),
        ("4-load-latency", "mem/skylakex-2s-pebs-loads-weight-struct.data", "LFB"),
    ],
)
def test_a_real_recording(name, file, words):
    text, _ = execute(name, str(corpus(file)))
    assert words in text and "simulated" not in text.lower()


def test_the_helper_keeps_types_and_passes_errors_on(server, tmp_path):
    pmulog = module("pmulog")
    stalls = pmulog.Report("smi", server)["stalls"]
    assert stalls.is_empty() and stalls.schema["length_us"].is_float()
    with pytest.raises(pmulog.ProgramError, match="rec --mem"):
        pmulog.Report("mem", server)
    dataset = pmulog.convert(server, tmp_path / "data [1]")
    assert pmulog.convert(dataset) == dataset
    assert dataset.scan("samples").collect().height == 4000
    with pytest.raises(KeyError, match="it has .*samples"):
        dataset.scan("sample")

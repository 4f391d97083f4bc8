"""The queries in docs/queries.md give the same answers in polars and DuckDB, and the right ones."""

import ast
import contextlib
import re

import pytest

from conftest import REPOSITORY, module, nearly, report, run


def evaluate(source, names):
    """The value of the last statement, if it is an expression."""
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "queries.md", "exec"), names)
    return eval(ast.unparse(last), names)


@pytest.fixture(scope="module")
def answers(server, loads, tmp_path_factory):
    """For each heading, the rows from polars and from DuckDB."""
    directory = tmp_path_factory.mktemp("queries")
    run("analyze", "convert", server, loads, "-o", directory / "data")
    names, database, found = {"pl": module("polars")}, module("duckdb").connect(), {}
    with contextlib.chdir(directory):
        for section in (REPOSITORY / "docs/queries.md").read_text().split("\n## "):
            if blocks := dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)):
                frame, cursor = evaluate(blocks["python"], names), database.execute(blocks["sql"])
                if frame is not None:
                    rows = [
                        dict(zip([own[0] for own in cursor.description], row, strict=True)) for row in cursor.fetchall()
                    ]
                    found[section.partition("\n")[0]] = (frame.to_dicts(), rows)
    return found


def test_both_engines_agree(answers):
    assert len(answers) >= 6
    for heading, (polars, duckdb) in answers.items():
        assert polars and polars == nearly(duckdb), heading


def test_they_agree_with_the_reports_and_the_planted_truths(answers, server, loads):
    def rows(heading):
        return answers[heading][0]

    def narrowed(table, like):
        return [{key: row[key] for key in like[0]} for row in table]

    functions, sources = rows("The heaviest functions"), rows("Latency by source")
    expected = narrowed(report("profile", server)["functions"][:5], functions)
    assert functions == nearly(expected)
    assert sources == sorted(narrowed(report("mem", loads)["sources"], sources), key=lambda row: row["source"])
    allocate = next(row for row in report("profile", server)["functions"] if row["symbol"] == "allocate")
    assert sum(row["period"] for row in rows("Who calls a function")) == allocate["period"]
    assert all(row["page"].startswith("0x7e00") for row in rows("The pages that remote loads read"))
    assert {row["second"] for row in rows("The slowest seconds")} == {16, 17}
    assert rows("SMIs over a budget, by BIOS") == [{"bios": "1.4.2", "smis": 8, "measured": 8, "over_150_us": 3}]

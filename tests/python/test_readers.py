"""Every reader gets the same exact values out of a dataset, with its default options."""

import pytest

import perf_data
from conftest import module, run, tool

KERNEL_ADDRESS = 0xFFFFFFFF81000001
BEYOND_FLOATS = 2**53 + 1
TIME_NS = 1_798_970_400_000_000_001
COLUMNS = ["time_ns", "ip", "addr", "period", "host"]
# Addresses are signed, with the same bits.
PLANTED = [
    (TIME_NS, KERNEL_ADDRESS - 2**64, BEYOND_FLOATS, BEYOND_FLOATS, "007"),
    (TIME_NS + 1, BEYOND_FLOATS, 0, 1, "007"),
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("readers")
    samples = [perf_data.sample(time_ns, ip % 2**64, addr, period) for time_ns, ip, addr, period, _ in PLANTED]
    run("analyze", "convert", perf_data.write(directory / "perf.data", "007", *samples), "-o", directory / "data")
    return directory / "data"


@pytest.fixture(scope="module")
def polars():
    return lambda table, columns: module("polars").read_parquet(table).select(columns).rows()


@pytest.fixture(scope="module")
def pandas():
    return lambda table, columns: list(module("pandas").read_parquet(table)[columns].itertuples(False, None))


@pytest.fixture(scope="module")
def duckdb():
    return lambda table, columns: module("duckdb").read_parquet(f"{table}/**/*.parquet").select(*columns).fetchall()


@pytest.fixture(scope="module")
def spark():
    tool("java")
    builder = module("pyspark.sql").SparkSession.builder.master("local[1]")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with builder.config(map=settings).getOrCreate() as session:
        yield lambda table, columns: [tuple(row) for row in session.read.parquet(str(table))[columns].collect()]


@pytest.mark.parametrize("reader", ["polars", "pandas", "duckdb", "spark"])
def test_values_are_exact(reader, dataset, server, tmp_path, request):
    read = request.getfixturevalue(reader)
    rows = sorted(read(dataset / "samples", COLUMNS))
    assert rows == PLANTED
    assert all(type(value) is int for row in rows for value in row[:4])

    run("analyze", "convert", server, "-o", tmp_path)
    [(started,)] = read(tmp_path / "recordings", ["started"])
    assert started.timestamp() == 1_798_970_400

"""Converts recordings on Spark's executors, and rolls the dataset up as `analyze fleet` does.

    spark-submit spark/fleet.py recordings/ -o data --by bios,rack

The inputs and the dataset must have the same paths on the driver and on every executor.
"""

import argparse
import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

MOST_INPUTS_PER_TASK = 200


def entries(inputs: list[Path], dataset: Path) -> list[str]:
    """Splits each directory into what it holds, so that tasks can share it."""
    found = [entry for path in inputs for entry in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    return [str(path.absolute()) for path in found if path.resolve() != dataset]


def convert(spark: SparkSession, analyze: str, inputs: list[str], dataset: Path) -> bool:
    """Whether every input could be read. Converting twice changes nothing, so Spark may retry a task."""

    def task(paths: list[str]) -> tuple[tuple[str, int], int, str]:
        context = TaskContext.get()
        threads = str(context.cpus() if context else 1)
        environment = {**os.environ, "RAYON_NUM_THREADS": threads, "POLARS_MAX_THREADS": threads}
        done = subprocess.run([analyze, "convert", *paths, "-o", str(dataset)], env=environment, capture_output=True)
        messages = done.stderr.decode(errors="replace")
        if done.returncode not in (0, 1):
            raise RuntimeError(f"analyze ended with {done.returncode}: {messages}")
        # An executor's Python workers are the children of one process.
        return (socket.gethostname(), os.getppid()), done.returncode, messages

    tasks = min(len(inputs), max(spark.sparkContext.defaultParallelism, -(-len(inputs) // MOST_INPUTS_PER_TASK)))
    outcomes = spark.sparkContext.parallelize([inputs[at::tasks] for at in range(tasks)], tasks).map(task).collect()
    executors = len({executor for executor, _, _ in outcomes})
    sys.stderr.writelines(messages for _, _, messages in outcomes)
    print(f"fleet.py: {len(inputs)} inputs in {tasks} tasks on {executors} executors", file=sys.stderr)
    return all(status == 0 for _, status, _ in outcomes)


def fact(recordings: DataFrame, key: str) -> Column:
    """A column of `recordings` or a label; `label:KEY` is always the label."""
    if key in recordings.columns:
        return F.col(key).cast("string")
    label = F.from_json("labels", "map<string,string>")[key.removeprefix("label:")]
    if recordings.where(label.isNotNull()).isEmpty():
        sys.exit(f"fleet.py: no recording has a label or fact `{key}`")
    return label


def ratio(top: str, bottom: str, scale: float) -> Column:
    """Over the inputs that measured both, so that a missing value never counts as 0."""
    both = F.col(top).isNotNull() & F.col(bottom).isNotNull()
    top_sum, bottom_sum = (F.sum(F.when(both, F.col(name).cast("double"))) for name in (top, bottom))
    return F.try_divide(top_sum * scale, bottom_sum)


def percentiles(rows: DataFrame, value: str, weight: Column, wanted: dict[str, int]) -> DataFrame:
    """Nearest rank in each group: the smallest value at or below which that share of the weight lies."""
    counted = rows.where(F.col(value).isNotNull()).groupBy("group", value).agg(F.sum(weight).alias("weight"))
    group = Window.partitionBy("group")
    ranked = counted.withColumns(
        {"running": F.sum("weight").over(group.orderBy(value)), "whole": F.sum("weight").over(group)}
    )
    return ranked.groupBy("group").agg(
        *(
            F.min(F.when(F.col("running") * 100 >= F.col("whole") * percent, F.col(value))).alias(name)
            for name, percent in wanted.items()
        )
    )


def roll_up(spark: SparkSession, dataset: Path, keys: list[str]) -> DataFrame:
    """The table `groups` of `analyze fleet`, from the derived tables alone."""

    def read(table: str) -> DataFrame:
        return spark.read.parquet(f"file:{dataset / table}").withColumn("file", F.col("_metadata.file_name"))

    recordings = read("recordings")
    group = F.array(*(fact(recordings, key) for key in keys)).alias("group")
    members = recordings.select("file", "recording", F.coalesce("host", "recording").alias("host"), group).cache()

    def grouped(table: str) -> DataFrame:
        # An input's file in `recordings` is written last, so this leaves out any that is half converted.
        return read(table).join(members.select("file", "group"), "file")

    loads = grouped("latency_histograms")
    parts = [
        members.groupBy("group").agg(
            F.count_distinct("host").alias("hosts"), F.count_distinct("recording").alias("recordings")
        ),
        grouped("totals")
        .groupBy("group")
        .agg(
            F.sum("smis").alias("smi_count"),
            ratio("smis", "smi_watched_ns", 1e9).alias("smis_per_s"),
            ratio("smm_ns", "smi_watched_ns", 100).alias("smm_percent"),
            ratio("busy_ns", "cpu_ns", 100).alias("busy_percent"),
            ratio("cycles", "clocked_ns", 1e3).alias("busy_mhz"),
        ),
        percentiles(grouped("smis"), "cost_us", F.lit(1), {"smi_p50_us": 50, "smi_max_us": 100}),
        percentiles(grouped("frequency_bands"), "band_mhz", F.col("busy_ns"), {"p5_mhz": 5}),
        loads.groupBy("group").agg(F.sum("samples").alias("loads")),
        percentiles(loads, "cycles", F.col("samples"), {"load_p50_cycles": 50, "load_p99_cycles": 99}),
    ]
    groups = functools.reduce(lambda left, right: left.join(right, "group", "left"), parts).orderBy("group")
    figures = groups.columns[1:]
    names = [f"label:{key}" if key in figures else key for key in keys]
    return groups.select(*(F.col("group")[at].alias(name) for at, name in enumerate(names)), *figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="*", type=Path, metavar="INPUT", help="recordings, or directories of them")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the dataset")
    parser.add_argument("--by", default="bios", metavar="KEY,KEY", help="labels or machine facts (default: bios)")
    # Not to standard output, into which spark-submit merges this script's messages.
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the roll-up here, and do not print it")
    parser.add_argument("--analyze", default="analyze", metavar="PATH", help="the program, as executors find it")
    options = parser.parse_args()
    dataset = options.output.resolve()
    inputs = entries(options.inputs, dataset)

    with SparkSession.builder.appName("pmulog fleet").getOrCreate() as spark:
        spark.sparkContext.setLogLevel("WARN")
        is_whole = not inputs or convert(spark, options.analyze, inputs, dataset)
        if not (dataset / "recordings").is_dir():
            sys.exit(f"fleet.py: {dataset} holds no recording")
        groups = roll_up(spark, dataset, list(dict.fromkeys(options.by.split(","))))
        if options.json:
            options.json.write_text(json.dumps({"groups": [row.asDict() for row in groups.collect()]}, indent=2))
        else:
            groups.show(1_000_000, truncate=False)
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())

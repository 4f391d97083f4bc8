"""The Spark job, on two executor processes on loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from conftest import PROGRAMS, REPOSITORY, module, nearly, report, tool

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    # No task starts until both executors are there.
    "spark.cores.max": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "600s",
}


def test_its_roll_up_equals_analyze_fleet(fleet, loads, tmp_path):
    tool("java")
    home = Path(module("pyspark").__file__).parent
    inputs, dataset = shutil.copytree(fleet, tmp_path / "in box"), tmp_path / "the data"
    (inputs / "broken.pmu").write_bytes(bytes(64))
    # A host with no name, no BIOS, no label and no SMI counter.
    (inputs / "stat.csv").write_text("1000,,instructions,1000000,100.00,,\n")
    environment = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    done = subprocess.run(
        [
            home / "bin/spark-submit",
            "--master",
            "local-cluster[2,1,1024]",
            *(word for key, value in SETTINGS.items() for word in ["--conf", f"{key}={value}"]),
            REPOSITORY / "spark/fleet.py",
            inputs,
            loads,
            "-o",
            dataset,
            "--by",
            "bios,rack",
            "--json",
            "groups.json",
            "--analyze",
            PROGRAMS / "analyze",
        ],
        env=os.environ | environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert "17 inputs in 2 tasks on 2 executors" in done.stdout, done.stdout + done.stderr[-4000:]
    assert done.returncode == 1 and "broken.pmu" in done.stdout
    groups = json.loads((tmp_path / "groups.json").read_text())["groups"]
    expected = report("fleet", fleet, loads, inputs / "stat.csv", "--by", "bios,rack")["groups"]
    assert nearly(groups) == expected
    assert all(any(group[figure] is not None for group in groups) for figure in expected[0])
    worst = max(groups, key=lambda group: group["smm_percent"] or 0)
    assert (worst["bios"], worst["hosts"]) == ("2.1.0", 2)

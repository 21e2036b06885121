"""SparkApplications for real Spark. They compute until a file in the shared storage tells them to exit."""

import subprocess

import yaml

from dispatcher.kube.resource import ROLE, ROLE_BINDING, SERVICE_ACCOUNT
from dispatcher.sandbox.description import SHARED_STORAGE
from dispatcher.sandbox.real.images import SPARK_IMAGE
from dispatcher.sandbox.real.spark import SPARK_VERSION, find_spark
from tests.jobs import spark
from tools.generated import ROOT

EXAMPLE = ROOT / "examples/sandbox/spark.yaml"
SECONDS = 150
"""For four JVMs to start, one after another, on a busy machine."""

_PYTHON = """
import os, pathlib, sys, time
from pyspark import SparkContext

def slowly(numbers):
    if told.with_name("crash-" + (executor := os.environ["SPARK_EXECUTOR_ID"])).exists():
        os.kill(1, 15)
    time.sleep(0.5)
    return [(executor, sum(numbers))]

told = pathlib.Path(sys.argv[1])
with SparkContext() as spark:
    spark.setLogLevel("WARN")
    while not told.exists():
        parts = spark.range(1001, numSlices=4).mapPartitions(slowly).collect()
        print("sum", sum(part for _, part in parts), "by", *sorted(dict(parts)), flush=True)
time.sleep(2)  # Like one that goes on to write a report, it outlives its executors.
code = int(told.read_text())
told.unlink()
sys.exit(code)
"""
_JAVA = """
import java.nio.file.*;
import org.apache.spark.api.java.JavaSparkContext;

public class Sum {
    public static void main(String[] arguments) throws Exception {
        try (var spark = new JavaSparkContext()) {
            var numbers = java.util.stream.IntStream.range(0, 1001).boxed().toList();
            System.out.println("sum " + spark.parallelize(numbers, 4).reduce((a, b) -> a + b));
            while (!Files.exists(Path.of(arguments[0]))) Thread.sleep(100);
        }
    }
}
"""


def driver_rights():
    """The example's account, Role and binding, each with its resource."""
    by_kind = {each["kind"]: each for each in yaml.safe_load_all(EXAMPLE.read_text())}
    return [(resource, by_kind[resource.kind]) for resource in (SERVICE_ACCOUNT, ROLE, ROLE_BINDING)]


def real_application(fleet, namespace, name="etl", executors=2, *, java=False, **options):
    folder, seen_as = fleet.storage / namespace, f"{SHARED_STORAGE}/{namespace}"
    folder.mkdir(exist_ok=True)
    job = spark(name, executors, **options)
    job["spec"] |= {
        "image": SPARK_IMAGE,
        "sparkVersion": SPARK_VERSION,
        "arguments": [f"{seen_as}/exit"],
        "volumes": [{"name": "shared", "hostPath": {"path": SHARED_STORAGE}}],
    }
    if java:
        _compile(folder)
        job["spec"] |= {
            "type": "Java",
            "mainClass": "Sum",
            "mainApplicationFile": f"local://{seen_as}/sum.jar",
        }
    else:
        (folder / "sum.py").write_text(_PYTHON)
        del job["spec"]["mainClass"]
        job["spec"] |= {"type": "Python", "mainApplicationFile": f"local://{seen_as}/sum.py"}
    for role in ("driver", "executor"):
        job["spec"][role]["volumeMounts"] = [{"name": "shared", "mountPath": SHARED_STORAGE}]
    job["spec"]["driver"]["serviceAccount"] = "spark"
    return job


def tell_to_exit(fleet, namespace, code=0):
    (draft := fleet.storage / namespace / "draft").write_text(str(code))
    draft.rename(draft.with_name("exit"))


def tell_to_crash(fleet, namespace, executor):
    (fleet.storage / namespace / f"crash-{executor}").touch()


def _compile(folder):
    tools = find_spark()
    (folder / "Sum.java").write_text(_JAVA)
    javac = ["javac", "-proc:none", "-cp", f"{tools.home}/jars/*", "Sum.java"]
    for command in (javac, ["jar", "cf", "sum.jar", "Sum.class"]):
        subprocess.run(command, cwd=folder, env=tools.env, check=True)

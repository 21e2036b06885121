"""Spark and Java in the user's cache, from which both spark-submit and the Spark image run."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from dispatcher.sandbox.description import API_ADDRESS, SandboxError
from dispatcher.sandbox.packages import cache_folder, cached, install_conda

SPARK_VERSION, _PYTHON = "4.0.4", "3.12"
_FOLDER = f"spark-{SPARK_VERSION}"
_CONDA = (f"python {_PYTHON}.*", "pip", "openjdk 17.*", "bash")
# Our applications are short and share a few cores, so that starting fast is worth more than running fast.
_JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"

ENTRYPOINT = r"""#!/usr/bin/env bash
# Spark starts a pod with the argument `driver` or `executor`, and tells it the rest in variables.
cd /tmp
if [[ $1 == driver ]]; then
    shift
    exec spark-submit --deploy-mode client --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS" "$@"
elif [[ $1 != executor ]]; then
    exec "$@"
fi
options=("-Xmx$SPARK_EXECUTOR_MEMORY")
for name in $(printf '%s\n' "${!SPARK_JAVA_OPT_@}" | sort -V); do options+=("${!name}"); done
exec java "${options[@]}" -cp "$SPARK_CONF_DIR:$SPARK_HOME/jars/*${SPARK_CLASSPATH:+:$SPARK_CLASSPATH}" \
    org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
    --app-id "$SPARK_APPLICATION_ID" --driver-url "$SPARK_DRIVER_URL" \
    --executor-id "$SPARK_EXECUTOR_ID" --podName "$SPARK_EXECUTOR_POD_NAME" \
    --hostname "$SPARK_EXECUTOR_POD_IP" --cores "$SPARK_EXECUTOR_CORES" \
    --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID"
"""


@dataclass(frozen=True)
class SparkTools:
    prefix: Path

    @property
    def home(self) -> Path:
        return self.prefix / f"lib/python{_PYTHON}/site-packages/pyspark"

    @property
    def env(self) -> dict[str, str]:
        return {
            "PATH": f"{self.prefix}/bin:/usr/bin:/bin",
            "SPARK_HOME": str(self.home),
            "JAVA_HOME": str(self.prefix / "lib/jvm"),
            "JAVA_TOOL_OPTIONS": _JAVA_OPTIONS,
        }

    def submitter_env(self, kubeconfig: Path) -> dict[str, str]:
        """For spark-submit in a cluster's network, where the machine's name has no address."""
        local = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
        return self.env | local | {"KUBECONFIG": str(kubeconfig), "NO_PROXY": API_ADDRESS}


def find_spark() -> SparkTools:
    """The first use downloads it."""
    return SparkTools(cached(_FOLDER, "Spark from PyPI and Java from conda-forge", _install))


def installed_spark() -> SparkTools | None:
    prefix = cache_folder() / _FOLDER
    return SparkTools(prefix) if (prefix / "complete").exists() else None


def _install(prefix: Path) -> None:
    install_conda(prefix, _CONDA)
    # Not isolated, so that pip uses the index that the user has configured.
    pip = [str(prefix / "bin/python"), "-s", "-m", "pip", "install", "--no-user", "--no-cache-dir"]
    done = subprocess.run(
        [*pip, f"pyspark=={SPARK_VERSION}"], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise SandboxError("pip failed:\n" + "\n".join(done.stderr.splitlines()[-5:]))

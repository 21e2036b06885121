import pytest

from jobkinds import kind_of
from jobkinds.kind import Reference, Stamp
from tests.jobkinds.builders import GPU, MIB, SPOT, container, gang, node_affinity, roles, spark, term

PYTHON = {"mainApplicationFile": "local:///app.py"}
PYSPARK = {"spark.executor.pyspark.memory": "1g"}
OFF_HEAP = {"spark.memory.offHeap.enabled": "true"}
TEN = {"driver": {"memory": "10g"}, "executor": {"memory": "10GB"}}
FLOOR = {"spark.driver.minMemoryOverhead": "200m"}


@pytest.mark.parametrize(
    ("job", "driver", "executor"),
    [
        (spark(), 1408, 1408),
        (spark(**PYTHON), 1433, 1433),
        (spark(mainApplicationFile="local:///app.R"), 1433, 1433),
        (spark(type="Python"), 1408, 1408),
        (spark(**TEN), 11264, 11264),
        (
            spark({"spark.driver.memory": "2048", "spark.executor.memory": "1t"}, executor={"memory": "2g"}),
            2432,
            2432,
        ),
        (spark({"spark.driver.memoryOverhead": "0"}, executor={"memoryOverhead": "1g"}), 1024, 2048),
        (spark(memoryOverheadFactor="0.5", **TEN), 15360, 15360),
        (
            spark({"spark.kubernetes.memoryOverheadFactor": "0.2"}, memoryOverheadFactor="0.5", **TEN),
            12288,
            12288,
        ),
        (spark({"spark.executor.memoryOverheadFactor": "0.25"}, **TEN), 11264, 12800),
        (spark(PYSPARK, **PYTHON), 1433, 2457),
        (spark(PYSPARK), 1408, 1408),
        (spark({**OFF_HEAP, "spark.memory.offHeap.size": "2g"}), 1408, 3456),
        (spark({**OFF_HEAP, "spark.memory.offHeap.size": "1073741824"}), 1408, 2432),
        (spark({"spark.memory.offHeap.size": "2g"}), 1408, 1408),
        (spark(FLOOR, sparkVersion="4.0.0"), 1224, 1408),
        (spark(FLOOR), 1408, 1408),
    ],
)
def test_memory(job, driver, executor):
    assert [role.requests["memory"] for role in gang(job).podsets] == [driver * MIB, executor * MIB]


@pytest.mark.parametrize(
    ("conf", "executor", "millicores"),
    [
        ({}, {"coreLimit": "4"}, 1000),
        ({"spark.executor.cores": "3"}, {}, 3000),
        ({"spark.executor.cores": "3"}, {"cores": 2}, 2000),
        ({"spark.kubernetes.executor.request.cores": "0.5"}, {"cores": 2}, 500),
        ({"spark.kubernetes.executor.request.cores": "0.5"}, {"coreRequest": "1200m"}, 1200),
        ({}, {"sidecars": [container("logs", {"cpu": "250m"})]}, 1250),
        ({}, {"initContainers": [container("fetch", {"cpu": 4})]}, 4000),
        ({}, {"template": {"spec": {"containers": [container("first", {"cpu": 8})]}}}, 1000),
        (
            {},
            {
                "template": {
                    "spec": {
                        "containers": [container("a", {"cpu": 8}), container("spark-kubernetes-executor")]
                    }
                }
            },
            9000,
        ),
    ],
)
def test_cpu(conf, executor, millicores):
    assert roles(spark(conf, executor=executor))["executor"].requests["cpu"] == millicores


def test_gpus():
    conf = {"spark.executor.resource.gpu.amount": "2", "spark.executor.resource.gpu.vendor": "nvidia.com"}
    assert [role.requests[GPU] for role in gang(spark(conf)).podsets] == [0, 2]
    assert roles(spark(conf, executor={"gpu": {"name": GPU, "quantity": 4}}))["executor"].requests[GPU] == 4


DYNAMIC = {"spark.dynamicAllocation.enabled": "true"}


@pytest.mark.parametrize(
    ("job", "count", "elastic"),
    [
        (spark(), 1, False),
        (spark({"spark.executor.instances": "7"}), 7, False),
        (spark({"spark.executor.instances": "7"}, executor={"instances": 2}), 2, False),
        (spark(dynamicAllocation={"enabled": True, "maxExecutors": 9}), 0, True),
        (spark(dynamicAllocation={"enabled": True, "minExecutors": 2, "initialExecutors": 3}), 3, True),
        (spark(dynamicAllocation={"enabled": True, "minExecutors": 2}, executor={"instances": 5}), 5, True),
        (spark(dynamicAllocation={"enabled": False, "minExecutors": 4}), 1, False),
        (spark(DYNAMIC), 1, True),
        (spark({**DYNAMIC, "spark.dynamicAllocation.minExecutors": "4"}), 4, True),
    ],
)
def test_executors(job, count, elastic):
    executor = roles(job)["executor"]
    assert (executor.count, executor.elastic, executor.min_count, executor.follows) == (
        count,
        elastic,
        0,
        True,
    )


def test_a_pod_merges_the_template_the_conf_and_the_typed_fields():
    template = {
        "metadata": {"labels": {"a": "template", "b": "template"}},
        "spec": {
            "nodeSelector": {"os": "linux"},
            "affinity": node_affinity(term("old", "x")),
            "tolerations": [SPOT],
        },
    }
    typed = {
        "labels": {"b": "typed"},
        "affinity": node_affinity(term("new", "x")),
        "tolerations": [{"key": "k"}],
    }
    conf = {"spark.kubernetes.executor.label.c": "conf", "spark.kubernetes.node.selector.pool": "etl"}
    job = spark(conf, driver={"serviceAccount": "spark"}, executor={"template": template, **typed})
    pod = roles(job)["executor"].template
    labels = {"a": "template", "b": "typed", "c": "conf", "spark-role": "executor"}
    assert pod["metadata"]["labels"].items() >= labels.items()
    assert pod["spec"]["nodeSelector"] == {"os": "linux", "pool": "etl"}
    assert pod["spec"]["affinity"] == node_affinity(term("new", "x"))
    assert pod["spec"]["tolerations"] == [SPOT, {"key": "k"}]
    assert pod["spec"]["serviceAccountName"] == "spark"


@pytest.mark.parametrize(
    ("of_driver", "of_executors", "in_template", "used"),
    [
        ("driver", None, {}, "driver"),
        ("driver", "executor", {}, "executor"),
        ("driver", None, {"serviceAccountName": "template"}, "driver"),
        ("driver", "executor", {"serviceAccountName": "template"}, "executor"),
        ("driver", "executor", {"serviceAccount": "template"}, "template"),
        (None, None, {"serviceAccountName": "template"}, "template"),
    ],
)
def test_executors_have_one_account_but_every_one_named_travels(of_driver, of_executors, in_template, used):
    executor = {"serviceAccount": of_executors, "template": {"spec": in_template}}
    job = spark(driver={"serviceAccount": of_driver}, executor=executor)

    assert roles(job)["executor"].template["spec"]["serviceAccountName"] == used
    assert kind_of(job).references(job, gang(job)) == {
        Reference("ServiceAccount", name, optional=name not in (used, of_driver))
        for name in filter(None, (of_driver, of_executors, *in_template.values()))
    }


def test_the_log_of_a_copy_is_that_of_sparks_own_container_which_spark_puts_last():
    containers = [container("main"), container("logs")]
    job = spark(driver={"template": {"spec": {"containers": containers}}})
    copy = kind_of(job).member_copy(job, Stamp(labels={}, env={}, gate="gate"))["spec"]
    marks = [copy[role]["template"]["metadata"].get("annotations") for role in ("driver", "executor")]
    assert marks == [{"kubectl.kubernetes.io/default-container": "main"}, None]


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (spark(sparkVersion="2.4.5"), "before 3.0"),
        (spark(sparkVersion=None), "names no version"),
        (spark(batchScheduler="yunikorn"), "yunikorn"),
        (spark({"spark.kubernetes.scheduler.name": "volcano"}), "volcano"),
        (spark({"spark.kubernetes.executor.podTemplateFile": "s3://a/b"}), "is a file"),
    ],
)
def test_room_that_cant_be_held(job, words):
    assert words in gang(job).unholdable


def test_references():
    claim = "spark.kubernetes.executor.volumes.persistentVolumeClaim.{}.options.claimName"
    job = spark(
        {
            claim.format("scratch"): "OnDemand",
            claim.format("data"): "lake",
            "spark.kubernetes.driver.secrets.keytab": "/mnt/keytab",
            "spark.kubernetes.executor.secretKeyRef.PASSWORD": "database:password",
        },
        imagePullSecrets=["registry"],
        hadoopConfigMap="hadoop",
        volumes=[{"name": name, "configMap": {"name": name}} for name in ("mounted", "idle")],
        driver={
            "serviceAccount": "spark",
            "volumeMounts": [{"name": "mounted"}],
            "configMaps": [{"name": "log"}],
        },
        executor={"secrets": [{"name": "cloud"}], "envSecretKeyRefs": {"K": {"name": "api", "key": "k"}}},
    )
    assert kind_of(job).references(job, kind_of(job).gang(job)) == {
        Reference("ServiceAccount", "spark"),
        Reference("PersistentVolumeClaim", "lake"),
        Reference("Secret", "registry", pull_secret=True),
        Reference("ConfigMap", "idle", optional=True),
        *(Reference("Secret", name) for name in ("keytab", "database", "cloud", "api")),
        *(Reference("ConfigMap", name) for name in ("hadoop", "mounted", "log")),
    }


CLAIM_OPTION = "spark.kubernetes.executor.volumes.persistentVolumeClaim.{}.options.{}"


@pytest.mark.parametrize(
    ("volume", "claim", "options", "must_exist"),
    [
        ("spark-local-dir-1", "OnDemand", {"storageClass": "ssd", "sizeLimit": "9Gi"}, False),
        ("spark-local-dir-a", "spill-SPARK_EXECUTOR_ID", {}, False),
        ("spark-local-dir-1", "made-by-spark", {"storageClass": "ssd", "sizeLimit": "9Gi"}, False),
        ("spark-local-dir-1", "lake", {}, True),
        # The webhook mounts any other volume itself, and takes its claim's name literally.
        ("data", "OnDemand", {}, True),
    ],
)
def test_a_claim_that_spark_creates_need_not_exist(volume, claim, options, must_exist):
    job = spark(
        {CLAIM_OPTION.format(volume, option): value for option, value in options.items()},
        volumes=[{"name": volume, "persistentVolumeClaim": {"claimName": claim}}],
        executor={"volumeMounts": [{"name": volume, "mountPath": "/spill"}]},
    )
    needed = {each.name for each in kind_of(job).references(job, gang(job)) if not each.optional}
    assert needed == ({claim} if must_exist else set())

"""Small manifests of each kind. Keyword arguments in `options` become our annotations."""

from dispatcher.api import names
from dispatcher.api.options import annotation
from dispatcher.sandbox import ANNOTATION

GPU = "nvidia.com/gpu"


def template(container, gpus=1, *, behaviour=None, **spec):
    """`behaviour` tells the simulated kubelet what the pod does, as in {"run-seconds": 1}."""
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {GPU: gpus} if gpus else {}}
    return {
        "metadata": {
            "annotations": {f"{ANNOTATION}{key}": str(value) for key, value in (behaviour or {}).items()}
        },
        "spec": {
            "containers": [{"name": container, "image": "example.com/train", "resources": resources}],
            **spec,
        },
    }


def _job(api_version, kind, name, spec, queue, options):
    metadata = {
        "name": name,
        "labels": {names.QUEUE: queue} if queue else {},
        "annotations": {annotation(key): str(value) for key, value in options.items()},
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _replicas(container, counts, gpus, restart, behaviour, pod):
    return {
        role: {
            "replicas": count,
            "restartPolicy": restart,
            "template": template(container, gpus, behaviour=behaviour, **(pod or {})),
        }
        for role, count in counts.items()
        if count
    }


def pytorch(
    name="train",
    workers=2,
    gpus=8,
    *,
    master=True,
    restart="Never",
    behaviour=None,
    pod=None,
    queue="default",
    **options,
):
    roles = _replicas("pytorch", {"Master": int(master), "Worker": workers}, gpus, restart, behaviour, pod)
    return _job("kubeflow.org/v1", "PyTorchJob", name, {"pytorchReplicaSpecs": roles}, queue, options)


def tensorflow(
    name="tf", workers=2, gpus=1, *, restart="Never", behaviour=None, pod=None, queue="default", **options
):
    roles = _replicas("tensorflow", {"Chief": 1, "Worker": workers}, gpus, restart, behaviour, pod)
    return _job("kubeflow.org/v1", "TFJob", name, {"tfReplicaSpecs": roles}, queue, options)


def batch(name="batch", pods=2, gpus=1, *, behaviour=None, pod=None, queue="default", **options):
    spec = {
        "managedBy": names.MANAGED_BY,
        "parallelism": pods,
        "completions": pods,
        "backoffLimit": 0,
        "template": template("main", gpus, behaviour=behaviour, restartPolicy="Never", **(pod or {})),
    }
    return _job("batch/v1", "Job", name, spec, queue, options)


def sweep(name="sweep", completions=6, parallelism=2, gpus=1, *, spec=None, **more):
    """An Indexed Job of independent pods, which ignores disruptions."""
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    job = batch(name, parallelism, gpus, **more)
    del job["spec"]["backoffLimit"]
    job["spec"] |= {"completionMode": "Indexed", "completions": completions, "backoffLimitPerIndex": 0}
    job["spec"] |= {"podFailurePolicy": {"rules": [ignore]}, **(spec or {})}
    return job


def spark(name="etl", executors=2, *, behaviour=None, queue="default", **options):
    role = {"cores": 1, "memory": "1g"}
    spec = {
        "type": "Scala",
        "mode": "cluster",
        "image": "example.com/spark",
        "mainClass": "Main",
        "mainApplicationFile": "local:///app.jar",
        "sparkVersion": "3.5.5",
        "driver": role | template("driver", behaviour=behaviour)["metadata"],
        "executor": role | {"instances": executors},
    }
    return _job("sparkoperator.k8s.io/v1beta2", "SparkApplication", name, spec, queue, options)


def replicated(name, pods=1, gpus=1, *, replicas=1, after=None, job=None, container="main", **pod):
    """A role of a JobSet. `after` has the status that each earlier role must reach."""
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 0, **(job or {})}
    spec["template"] = template(container, gpus, **{"restartPolicy": "Never"} | pod)
    waits = {"dependsOn": [{"name": k, "status": v} for k, v in after.items()]} if after else {}
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **waits}


def jobset(*roles, name="set", spec=None, queue="default", **options):
    spec = {"replicatedJobs": list(roles or [replicated("worker", 2)]), **(spec or {})}
    return _job("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec, queue, options)


def step(name, ancestor="trainer", **more):
    """A role of a runtime."""
    role = replicated(name, container="node" if ancestor in ("trainer", None) else ancestor, **more)
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor} if ancestor else {}
    return role | {"template": role["template"] | {"metadata": {"labels": labels}}}


def runtime(*roles, policy=None, **spec):
    """The `spec` of a TrainingRuntime."""
    jobs = {"replicatedJobs": list(roles or [step("node")]), **spec}
    return {"mlPolicy": policy or {"numNodes": 1, "torch": {}}, "template": {"spec": jobs}}


def trainjob(name="tune", nodes=2, gpus=4, *, runtime="torch", spec=None, queue="default", **options):
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: gpus}}}
    spec = {"runtimeRef": {"kind": "TrainingRuntime", "name": runtime}, "trainer": trainer, **(spec or {})}
    return _job("trainer.kubeflow.org/v1alpha1", "TrainJob", name, spec, queue, options)


def rayjob(name="ray", workers=2, gpus=4, *, group=None, cluster=None, spec=None, queue="default", **options):
    size = {"replicas": workers, "minReplicas": workers, "maxReplicas": workers}
    groups = [{"groupName": "gpu", **size, "template": template("ray-worker", gpus), **(group or {})}]
    cluster = {"headGroupSpec": {"template": template("ray-head", 0)}, "workerGroupSpecs": groups} | (
        cluster or {}
    )
    spec = {"entrypoint": "python main.py", "rayClusterSpec": cluster, **(spec or {})}
    return _job("ray.io/v1", "RayJob", name, spec, queue, options)

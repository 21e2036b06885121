"""A simulated Kubeflow Trainer (release 2.3), which makes a JobSet of a TrainJob and its runtime."""

from dispatcher.kube.errors import Json
from dispatcher.sandbox.description import CLUSTER_TRAINING_RUNTIME, TRAINING_RUNTIME
from dispatcher.sandbox.simulation.objects import holds, key_of, owned_by, owner_named, set_condition
from dispatcher.sandbox.simulation.operator import Operator
from jobkinds.merging import merged

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_COUNTERS = ("name", "ready", "succeeded", "failed", "active", "suspended")


class TrainerOperator(Operator):
    """Its child is a JobSet."""

    def job_name(self, pod: Json) -> str | None:
        return owner_named(pod, "TrainJob")

    async def reconcile(self, job: Json, pods: dict[str, Json], status: Json) -> None:
        spec, jobset = job["spec"], pods.get(job["metadata"]["name"])
        suspended, ended = bool(spec.get("suspend")), holds(status, "Complete") or holds(status, "Failed")
        if jobset and jobset["metadata"]["ownerReferences"][0]["uid"] != job["metadata"]["uid"]:
            return
        if jobset is None and not ended:
            await self.create_pod(_jobset(job, await self._runtime(job)))
        elif jobset and jobset["spec"]["suspend"] != suspended and not ended:
            await self.patch_child(jobset, {"spec": {"suspend": suspended}})
        if suspended:
            set_condition(status, "Suspended", True, "Suspended", "TrainJob is suspended")
        elif holds(status, "Suspended"):
            set_condition(status, "Suspended", False, "Resumed", "TrainJob is resumed")
        _follow((jobset or {}).get("status", {}), status)
        created = job["metadata"]["creationTimestamp"]
        if not (ended or suspended) and self.passed(job, created, spec.get("activeDeadlineSeconds")):
            set_condition(status, "Failed", True, "DeadlineExceeded", "TrainJob exceeded its active deadline")
            await self.delete_pods(filter(None, [jobset]))

    async def _runtime(self, job: Json) -> Json:
        ref = job["spec"]["runtimeRef"]
        if ref.get("kind") == TRAINING_RUNTIME.kind:
            return await self.api.get(TRAINING_RUNTIME, ref["name"], key_of(job)[0])
        return await self.api.get(CLUSTER_TRAINING_RUNTIME, ref["name"])


def _follow(of_jobset: Json, status: Json) -> None:
    for each in of_jobset.get("conditions", ()):
        if (name := {"Completed": "Complete", "Failed": "Failed"}.get(each["type"])) and each[
            "status"
        ] == "True":
            set_condition(status, name, True, each["reason"], each["message"])
    if roles := of_jobset.get("replicatedJobsStatus"):
        status["jobsStatus"] = [{name: role[name] for name in _COUNTERS} for role in roles]


def _jobset(job: Json, runtime: Json) -> Json:
    template, policy = runtime["spec"]["template"], runtime["spec"].get("mlPolicy")
    roles = {role["name"]: role for role in template["spec"]["replicatedJobs"]}
    for patch in job["spec"].get("runtimePatches", ()):
        for change in (
            patch.get("trainingRuntimeSpec", {}).get("template", {}).get("spec", {}).get("replicatedJobs", ())
        ):
            roles[change["name"]] |= merged(roles[change["name"]], change)
    for role in roles.values():
        _configure(role, policy, job["spec"])
    namespace, name = key_of(job)
    metadata = {"name": name, "namespace": namespace, "ownerReferences": owned_by(job)}
    spec = template["spec"] | {"suspend": bool(job["spec"].get("suspend"))}
    return {"metadata": template.get("metadata", {}) | metadata, "spec": spec}


def _configure(role: Json, policy: Json | None, spec: Json) -> None:
    job, trainer = role["template"]["spec"], spec.get("trainer", {})
    step, mpi = (
        role["template"].get("metadata", {}).get("labels", {}).get(_STEP, ""),
        (policy or {}).get("mpi"),
    )
    is_trainer, as_node = step == "trainer", role["name"] == "node" and (mpi or {}).get("runLauncherAsNode")
    pods = policy.get("numNodes", 1) if is_trainer and policy is not None else job.get("parallelism", 1)
    if "numNodes" in trainer and (is_trainer if mpi is None else role["name"] == "node"):
        pods = max(trainer["numNodes"] - 1, 1) if as_node else trainer["numNodes"]
    job |= {"parallelism": pods, "completions": pods}
    for container in job["template"]["spec"]["containers"]:
        if container["name"] == "node" and (is_trainer or as_node):
            own = {"env": trainer.get("env", []), "resources": trainer.get("resourcesPerNode", {})}
            own |= {
                key: trainer[key] for key in ("image", "command", "args") if is_trainer and key in trainer
            }
            container |= merged(container, own)
        elif container["name"] == step and (given := spec.get("initializer", {}).get(step.partition("-")[0])):
            uri = [{"name": "STORAGE_URI", "value": given["storageUri"]}] if "storageUri" in given else []
            container |= merged(container, {"env": [*uri, *given.get("env", ())]})

"""KubeRay's RayJob: a Ray cluster of its own, and one program to run on it."""

from collections.abc import Iterator, Mapping, Sequence

from jobkinds import ignored
from jobkinds.copying import as_copy, drop, stamp_template
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.inputs import NO_INPUTS, Inputs, InputType
from jobkinds.kind import JobKind, LivePod, Outcome, Reference, Stamp
from jobkinds.rayjob import pods as ray
from jobkinds.rayjob.status import mirrored, outcome_of
from jobkinds.references import references_of
from jobkinds.shapes import dig
from jobkinds.sizing import assemble, check_name, job_name, read_job

# KubeRay takes names of at most 47 characters, which leaves room for this.
_LONGEST_SUFFIX = "-xxxxx-serve-svc"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class RayJob(JobKind):
    group = "ray.io"
    version = "v1"
    kind = "RayJob"
    plural = "rayjobs"
    suspend_path = ("spec", "suspend")
    index_label = "ray.io/worker-group-replica-index"
    job_name_label = "ray.io/cluster"
    namesake_kind = "Job"
    once_distributed = True
    output_role = ray.SUBMITTER
    pod_owner_types = (InputType("ray.io", "v1", "rayclusters", "RayCluster"),)

    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        job = read_job(job, ray.SHAPE)
        roles, deadline = ray.podsets(job_name(job), job["spec"]), job["spec"].get("activeDeadlineSeconds")
        check_name(job, [_LONGEST_SUFFIX])
        return assemble(job, roles, f"{ray.CLUSTER}.workerGroupSpecs", deadline_seconds=deadline)

    def references(self, job: Json, gang: Gang) -> frozenset[Reference]:
        cluster = dig(dict, job, "spec", "rayClusterSpec")
        redis = (
            dig(dict, cluster, "gcsFaultToleranceOptions", name)
            for name in ("redisUsername", "redisPassword")
        )
        secrets = [dig(str, each, "valueFrom", "secretKeyRef", "name") for each in redis]
        secrets.append(dig(str, cluster, "authOptions", "secretName"))
        return references_of(gang, (Reference("Secret", name) for name in secrets))

    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        job = read_job(job, ray.SHAPE)
        spec = job["spec"]
        templates = ray.templates(spec)
        for role, (_, template) in templates.items():
            stamp_template(template, stamp, role)
        if spec.get("submissionMode") == "SidecarMode":
            annotations = templates[ray.HEAD][1]["metadata"].setdefault("annotations", {})
            annotations.setdefault(_DEFAULT_CONTAINER, ray.SUBMITTER_CONTAINER)
        # Left to itself, a finished job keeps its cluster, and KubeRay would replace any pod that we delete.
        drop(spec, "suspend", "managedBy", "ttlSecondsAfterFinished", "deletionStrategy", "deletionPolicy")
        spec["shutdownAfterJobFinishes"] = True
        if spec.get("backoffLimit"):
            spec["backoffLimit"] = max(0, spec["backoffLimit"] - stamp.restarts)
        return as_copy(self, job, stamp)

    def outcome(self, job: Json) -> Outcome:
        return outcome_of(job)

    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        return mirrored(job, copy_status, verdict, now)

    def without_gone_pods(self, status: Json, pods: Sequence[LivePod]) -> Json:
        workers = sum(pod.role not in (ray.HEAD, ray.SUBMITTER) and not pod.terminating for pod in pods)
        cluster = dig(dict, status, "rayClusterStatus")
        counted = (name for name in ("readyWorkerReplicas", "availableWorkerReplicas") if name in cluster)
        return status | {
            "rayClusterStatus": cluster | {n: min(dig(int, cluster, n), workers) for n in counted}
        }

    def marked_stale(self, status: Json, since: str, message: str) -> Json:
        return status | {"message": message}

    def pod_index(self, labels: Mapping[str, str]) -> int | None:
        """The hosts of one replica share its index, and most releases give none."""
        return None

    def ignored_fields(self, job: Json, gang: Gang) -> Iterator[ignored.IgnoredField]:
        spec = dig(dict, job, "spec")
        yield from ignored.other_manager(job, "spec", "managedBy")
        keeping = [name for name in ("ttlSecondsAfterFinished", "deletionStrategy") if spec.get(name)]
        keeping += ["shutdownAfterJobFinishes"] if spec.get("shutdownAfterJobFinishes") is False else []
        for name in keeping:
            problem = "is ignored: the Ray cluster is removed as soon as the job ends, to give its GPUs back"
            yield ignored.IgnoredField(f"spec.{name}", problem, "remove it")
        if spec.get("submissionMode") == "InteractiveMode":
            problem = "waits for a job to be sent to Ray's dashboard, which only the member can reach"
            yield ignored.IgnoredField("spec.submissionMode", problem, "use K8sJobMode with an entrypoint")

    def image_holders(self, job: Json) -> list[Json]:
        return [dig(dict, job, "spec", "rayClusterSpec", "autoscalerOptions")]

    def security_template(self, job: Json, podset: PodSet) -> tuple[str, Json]:
        return ray.templates(read_job(job, ray.SHAPE)["spec"])[podset.role][0], podset.template

    def service_accounts(self, job: Json, gang: Gang) -> frozenset[str]:
        """KubeRay lets the autoscaler edit its RayCluster, and so the templates of its pods."""
        autoscaled = dig(bool, job, "spec", "rayClusterSpec", "enableInTreeAutoscaling")
        return super().service_accounts(job, gang) | ({"default"} if autoscaled else set())

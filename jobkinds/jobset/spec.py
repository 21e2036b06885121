"""A JobSet's spec, which a TrainJob's runtime holds too: its pods, their stages, and its copy on a member."""

from collections.abc import Iterator
from dataclasses import replace

from jobkinds.copying import OUR_DOMAIN, drop, stamp_template, without_our_marks
from jobkinds.gang import Gang, InvalidJob, Json, PodSet
from jobkinds.ignored import IgnoredField
from jobkinds.kind import Stamp
from jobkinds.limits import MAX_ROLES
from jobkinds.podshape import METADATA, Fields, pod_template
from jobkinds.shapes import Required, at_most, dig, flag, invalid, one_of, short_text, shown, text, whole
from jobkinds.sizing import assemble, check_name, job_name, podset, role_name
from jobkinds.stages import awaited_roles

LABEL = "jobset.sigs.k8s.io/"
PODS_A_JOB = f"{OUR_DOMAIN}/pods-a-job"
"""A pod's label. With its Job's index and its own, it numbers the pod within its role."""
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"

_JOB: Fields = {
    "template": Required(pod_template),
    **{name: whole() for name in ("parallelism", "completions", "backoffLimit", "activeDeadlineSeconds")},
    "completionMode": one_of("NonIndexed", "Indexed"),
}
_DEPENDENCY: Fields = {"name": Required(short_text), "status": Required(one_of("Ready", "Complete"))}
_REPLICATED_JOB: Fields = {
    "name": Required(role_name),
    "replicas": whole(),
    "dependsOn": at_most(MAX_ROLES, [_DEPENDENCY]),
    "template": Required({"metadata": METADATA, "spec": Required(_JOB)}),
}
_CLAIMS: Fields = {
    "templates": [{"metadata": {"name": short_text}, "spec": {"storageClassName": short_text}}],
    "retentionPolicy": {"whenDeleted": text},
}
SHAPE: Fields = {
    "replicatedJobs": Required(at_most(MAX_ROLES, [_REPLICATED_JOB])),
    "startupPolicy": {"startupPolicyOrder": one_of("AnyOrder", "InOrder")},
    "successPolicy": {"targetReplicatedJobs": [short_text]},
    "failurePolicy": {"maxRestarts": whole()},
    "network": {"enableDNSHostnames": flag, "subdomain": short_text},
    "volumeClaimPolicies": [_CLAIMS],
    "ttlSecondsAfterFinished": whole(),
    "suspend": flag,
}


def gang_of(job: Json, jobset: Json, path: str, deadline_seconds: int | None = None) -> Gang:
    """`jobset` has the metadata and the conformed spec, which is at `path`. It is changed."""
    spec, listed = jobset["spec"], f"{path}.replicatedJobs"
    roles = [role for role in spec["replicatedJobs"] if pod_count(role)]
    dependencies = _dependencies(spec, listed)
    awaited = awaited_roles(dependencies)
    podsets = []
    for index, role in enumerate(spec["replicatedJobs"]):
        name, needs = role["name"], dependencies[role["name"]]
        traits = {
            "awaits_completion": awaited[name],
            "follows": any(each not in awaited[name] for each in needs),
            "leader": dig(list, spec, "successPolicy", "targetReplicatedJobs") == [name]
            and pod_count(role) == 1,
        }
        podsets.append(
            _podset(job_name(job), spec, role, f"{listed}[{index}].template.spec.template", traits)
        )
    check_name(job, map(_longest_suffix, roles))
    gang = assemble(job, podsets, listed, deadline_seconds=deadline_seconds)
    exclusive = any(_EXCLUSIVE in dig(dict, each, "metadata", "annotations") for each in _marked(jobset))
    why = "under exclusive-topology, JobSet itself chooses the nodes of each Job" if exclusive else None
    jobs = (role["template"]["spec"] for role in roles)
    sequential = any(each.get("completions", 0) > each.get("parallelism", 1) for each in jobs)
    return replace(gang, unholdable=gang.unholdable or why, sequential=sequential)


def pod_count(role: Json) -> int:
    job = role["template"]["spec"]
    parallelism = job.get("parallelism", 1)
    return int(role.get("replicas", 1) * min(parallelism, job.get("completions", parallelism)))


def stamp_jobs(spec: Json, stamp: Stamp) -> None:
    """Makes a conformed spec that of a copy, in place."""
    drop(spec, "suspend", "managedBy", "ttlSecondsAfterFinished")
    if "maxRestarts" in (policy := spec.get("failurePolicy", {})):
        policy["maxRestarts"] = max(0, policy["maxRestarts"] - stamp.restarts)
    for role in spec["replicatedJobs"]:
        job = role["template"]["spec"]
        # A Job with our labels would pass for a copy, and one that its TTL deletes would be made again.
        without_our_marks(role["template"].get("metadata", {}))
        drop(job, "ttlSecondsAfterFinished")
        stamp_template(job["template"], stamp, role["name"])
        job["template"]["metadata"]["labels"][PODS_A_JOB] = str(_indexes(job))


def ignored_in(spec: Json, path: str) -> Iterator[IgnoredField]:
    for index, policy in enumerate(dig(list, spec, "volumeClaimPolicies")):
        if dig(str, policy, "retentionPolicy", "whenDeleted") != "Retain":
            problem = "makes claims that go with each attempt, so a restart or a failover finds them empty"
            remedy = "keep checkpoints in object storage, or on a claim that you create"
            yield IgnoredField(f"{path}.volumeClaimPolicies[{index}]", problem, remedy)


def _dependencies(spec: Json, path: str) -> dict[str, dict[str, bool]]:
    """For each role, the earlier ones that it waits for, and whether until they are complete."""
    in_order = dig(str, spec, "startupPolicy", "startupPolicyOrder") == "InOrder"
    found: dict[str, dict[str, bool]] = {}
    with_pods: list[str] = []
    for index, role in enumerate(spec["replicatedJobs"]):
        if (name := role["name"]) in found:
            raise InvalidJob(f"{path}[{index}].name", f"repeats {shown(name)}", "give each role its own name")
        needs = dict.fromkeys(with_pods if in_order else (), False)
        for each in role.get("dependsOn", ()):
            if each["name"] not in found:
                problem = f"names {shown(each['name'])}, which is no earlier role"
                raise invalid(
                    f"{path}[{index}].dependsOn", each["name"], problem, "list that role before this"
                )
            needs |= {each["name"]: each["status"] == "Complete"} if each["name"] in with_pods else {}
        found[name] = needs
        with_pods += [name] if pod_count(role) else []
    return found


def _podset(name: str, spec: Json, role: Json, path: str, traits: Json) -> PodSet:
    template = role["template"]["spec"]["template"]
    pod = template["spec"]
    pod["restartPolicy"] = pod.get("restartPolicy") or "OnFailure"
    # JobSet makes the Service and the claims, so they are nothing that a member must have.
    if spec.get("network", {}).get("enableDNSHostnames", True):
        drop(pod, "subdomain")
    claims = [each for policy in spec.get("volumeClaimPolicies", ()) for each in policy.get("templates", ())]
    made = {f"{dig(str, each, 'metadata', 'name')}-{name}" for each in claims}
    if made and "volumes" in pod:
        pod["volumes"] = [
            v for v in pod["volumes"] if dig(str, v, "persistentVolumeClaim", "claimName") not in made
        ]
    classes = tuple(
        filter(None, dict.fromkeys(dig(str, each, "spec", "storageClassName") for each in claims))
    )
    labels = {LABEL + "jobset-name": name, LABEL + "replicatedjob-name": role["name"]}
    return podset(role["name"], path, pod_count(role), template, labels, claim_classes=classes, **traits)


def _indexes(job: Json) -> int:
    return int(job["completions"] if "completions" in job else job.get("parallelism", 1))


def _longest_suffix(role: Json) -> str:
    job, of_job = role["template"]["spec"], f"-{role['name']}-{role.get('replicas', 1) - 1}"
    indexed = job.get("completionMode") != "NonIndexed" and "completions" in job
    return f"{of_job}-{_indexes(job) - 1}-xxxxx" if indexed else of_job


def _marked(jobset: Json) -> list[Json]:
    """The objects whose annotations JobSet reads."""
    return [jobset, *(role["template"] for role in jobset["spec"]["replicatedJobs"])]

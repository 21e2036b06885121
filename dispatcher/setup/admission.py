"""The hub's admission policies, which keep our jobs off it, authorise Queries and check users' names."""

import json
from collections.abc import Iterable

from dispatcher.api import names
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import Forbidden, Invalid
from dispatcher.kube.resource import ADMISSION_BINDING, ADMISSION_POLICY, JOB, POD, Resource
from dispatcher.kube.scheme import resource_of
from dispatcher.policies.admission import workload_policies
from dispatcher.query import objects as query
from dispatcher.setup.builders import manifest
from dispatcher.setup.user_policy import PROBE, user_policy
from jobkinds import KINDS
from jobkinds.gang import Json
from jobkinds.kind import JobKind
from queues.quota.kubequeue import SUSPEND

_JOBS_POLICY = "fleet-dispatcher-jobs"
_PODS_POLICY = "fleet-dispatcher-pods"
_EXEMPT = json.dumps(["kube-system", names.SYSTEM_NAMESPACE])


def admission_policies(exempt: Iterable[str] = ()) -> list[Json]:
    """`exempt` has the accounts that may submit under others' names."""
    return [*workload_policies(), *_pods_policy(), *_jobs_policy(), *_queries_policy(), *user_policy(exempt)]


def unenforced_policies(api: BlockingApi) -> list[str]:
    """The policies that let through a dry run that they must refuse. Each takes a second to load."""
    container = {"name": "probe", "image": "probe"}
    pod = {"restartPolicy": "Never", "containers": [container]}
    probe = {"generateName": "probe-", "namespace": names.SYSTEM_NAMESPACE}
    job = {"metadata": probe | {"labels": {names.QUEUE: "probe"}}, "spec": {"template": {"spec": pod}}}
    operators_pod = {"metadata": probe | {"labels": {KINDS.job_name_labels[0]: "probe"}}, "spec": pod}
    trials = (
        (_JOBS_POLICY, JOB, job),
        (names.USER_POLICY, JOB, job | {"metadata": probe | {"annotations": PROBE}}),
        (_PODS_POLICY, POD, operators_pod),
        (query.POLICY, resource_of(query.Query), query.forbidden_query()),
    )
    return [policy for policy, resource, body in trials if not _refused(api, policy, resource, body)]


def _refused(api: BlockingApi, policy: str, resource: Resource, body: Json) -> bool:
    try:
        api.create(resource, body, dry_run=True)
    except (Forbidden, Invalid) as error:
        # Pod Security, a quota or a missing ServiceAccount stops the probe before our policy sees it.
        return policy in error.message or api.find(ADMISSION_BINDING, policy) is not None
    return False


def _jobs_policy() -> list[Json]:
    def asks(job: str) -> str:
        annotation = f"{job}.metadata.?annotations[?'{SUSPEND}'].orValue('') == 'true'"
        return f"({_labelled(job, names.QUEUE)} || {annotation})"

    # A Job that the hub already runs may still be edited and deleted, but not be given a queue.
    newly_asks = (
        f"oldObject == null ? {asks('object')} || {_labelled('namespaceObject', names.QUEUE)}"
        f" : {asks('object')} && !{asks('oldObject')}"
    )
    managed = {
        "expression": f"object.spec.?managedBy.orValue('') == '{names.MANAGED_BY}' || !({newly_asks})",
        "message": f"this Job asks for a fleet queue, but the hub itself would run it: create it with "
        f"`spec.managedBy: {names.MANAGED_BY}` (in a CronJob, spec.jobTemplate.spec.managedBy), "
        "or with `dispatcher submit`",
    }
    return deny_policy(_JOBS_POLICY, JOB, ["CREATE", "UPDATE"], managed)


def declared_pods_policy(name: str, kind: JobKind) -> list[Json]:
    """A declaration could name any label, so it never stops the pods that the hub itself needs."""
    refusal = _no_pods_of([kind])
    refusal["expression"] = f"request.namespace in {_EXEMPT} || {refusal['expression']}"
    return deny_policy(name, POD, ["CREATE"], refusal)


def _no_pods_of(kinds: list[JobKind]) -> Json:
    # A batch Job of ours makes no pod here, and the hub's own Jobs must still run.
    owners = sorted({f"{kind.group}/{kind.kind}" for kind in kinds if not kind.built_in})
    labels = sorted({kind.job_name_label for kind in kinds if kind.job_name_label})
    owned = (
        "object.metadata.?ownerReferences.orValue([]).exists(owner, "
        f"owner.apiVersion.split('/')[0] + '/' + owner.kind in {json.dumps(owners)})"
    )
    of_a_job = " || ".join([owned, *(_labelled("object", label) for label in labels)])
    return {
        "expression": f"!({of_a_job})",
        "message": "this cluster is a fleet's hub and runs no job's pods: remove the operator from it",
    }


def _pods_policy() -> list[Json]:
    no_queue = {
        "expression": f"request.namespace in {_EXEMPT} || !{_labelled('namespaceObject', names.QUEUE)}",
        "message": f"this namespace has the label {names.QUEUE}, so its work runs on the fleet's members "
        "and not on the hub",
    }
    return deny_policy(_PODS_POLICY, POD, ["CREATE"], _no_pods_of(list(KINDS.coded)), no_queue)


def _queries_policy() -> list[Json]:
    def field(name: str) -> str:
        return f"object.spec.?{name}.orValue('')"

    def allowed(right: query.RequiredRight) -> str:
        group = field("group") if right.group is None else repr(right.group)
        resource = field("resource") if right.resource is None else repr(right.resource)
        namespace = field("namespace") if right.namespaced else "''"
        return (
            f"authorizer.group({group}).resource({resource}).subresource('{right.subresource}')"
            f".namespace({namespace}).check('{right.verb}').allowed()"
        )

    def needs(question: str, right: query.RequiredRight) -> str:
        what = "/".join(filter(None, [right.resource or "that kind", right.subresource]))
        where = "in that namespace" if right.namespaced else "in the whole cluster"
        role = (
            ", which the role fleet-dispatcher-debugger gives" if right.group == names.STREAMS_GROUP else ""
        )
        return f"`{question}` needs the right to {right.verb} {what} {where} on the hub{role}"

    known = {
        "expression": f"object.spec.question in {json.dumps(list(query.RIGHTS))}",
        "message": "the hub doesn't know this question: run `dispatcher install` with this version",
    }
    removable = {
        "expression": "object.metadata.?finalizers.orValue([]).size() == 0",
        "message": "a Query takes no finalizer, since the controller must be able to delete it",
    }
    own_name = {
        "expression": f"{field('user')} in ['', request.userInfo.username]",
        "message": "a Query's user must be your own name",
        "reason": "Forbidden",
    }
    checks = [
        {
            "expression": f"object.spec.question != '{question}' || {allowed(right)}",
            "message": needs(question, right),
            "reason": "Forbidden",
        }
        for question, right in query.RIGHTS.items()
    ]
    queries = resource_of(query.Query)
    return deny_policy(query.POLICY, queries, ["CREATE", "UPDATE"], known, removable, own_name, *checks)


def _labelled(obj: str, label: str) -> str:
    return f"{obj}.metadata.?labels[?'{label}'].hasValue()"


def deny_policy(name: str, resource: Resource, operations: list[str], *validations: Json) -> list[Json]:
    rule = {"apiGroups": [resource.group], "apiVersions": [resource.version], "resources": [resource.plural]}
    constraints = {"resourceRules": [rule | {"operations": operations}]}
    spec = {"failurePolicy": "Fail", "matchConstraints": constraints, "validations": list(validations)}
    return [
        manifest(ADMISSION_POLICY, name, spec=spec),
        manifest(ADMISSION_BINDING, name, spec={"policyName": name, "validationActions": ["Deny"]}),
    ]

"""What makes a cluster a hub, as data. `dispatcher install` and the chart both draw on it."""

from dispatcher.api import names
from dispatcher.api.crd import crd, schemaless_crd
from dispatcher.api.declared import DeclaredKind
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.kept_log import KeptLog
from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.kube.resource import CLUSTER_ROLE, CONFIGMAP, CRD, NAMESPACE
from dispatcher.kube.scheme import FLEET_QUEUE
from dispatcher.policies import crds as policies
from dispatcher.policies.model.objects import built_in
from dispatcher.query.objects import Query
from dispatcher.setup.builders import EVERYBODY, READ, grant, input_rules, job_rules, manifest, rule
from jobkinds import KINDS
from jobkinds.gang import Json

_QUEUEING_KINDS = (
    ("scheduling.x-k8s.io/v1alpha1", "Queue", "queues"),
    ("scheduling.x-k8s.io/v1alpha1", "QueueUnit", "queueunits"),
    ("scheduling.sigs.k8s.io/v1beta1", "ElasticQuotaTree", "elasticquotatrees"),
    ("scheduling.alibabacloud.com/v1alpha1", "ResourcePolicy", "resourcepolicies"),
)


def system_namespace() -> Json:
    return manifest(NAMESPACE, names.SYSTEM_NAMESPACE)


def own_crds() -> list[Json]:
    models = map(crd, (MemberCluster, FleetQueue, Dispatch, DeclaredKind))
    unlisted = (crd(each, categories=()) for each in (Query, KeptLog))
    return [*models, *unlisted, *_policy_crds(ours=True)]


def stand_in_crds() -> list[Json]:
    """Other projects' kinds that the hub must store. Where the hub has their own CRD, that one stays."""
    # MPIJob's two versions are different kinds under one name, so a hub serves only one: here, the first.
    kinds = {kind.plural: kind for kind in reversed(list(KINDS.coded)) if not kind.built_in}
    jobs = [(kind.api_version, kind.kind, plural) for plural, kind in sorted(kinds.items())]
    inputs = [
        schemaless_crd(f"{each.group}/{each.version}", each.kind, each.plural, each.namespaced)
        for each in KINDS.input_types
        if not built_in(each.group)
    ]
    jobs_and_queues = [schemaless_crd(*each) for each in (*jobs, *_QUEUEING_KINDS)]
    return [*jobs_and_queues, *inputs, *_policy_crds(ours=False)]


def _policy_crds(ours: bool) -> list[Json]:
    crds = (each for each in policies.manifests() if each["kind"] == CRD.kind)
    return [each for each in crds if (each["spec"]["group"] == names.GROUP) == ours]


def identity(hub_id: str) -> Json:
    """The ConfigMap whose id marks all that this hub creates on members. It belongs in every backup."""
    return manifest(CONFIGMAP, names.IDENTITY_CONFIGMAP, data={"id": hub_id}, immutable=True)


def default_queue() -> Json:
    return manifest(FLEET_QUEUE, names.DEFAULT_QUEUE, spec={})


def user_roles() -> list[Json]:
    """ClusterRoles for an admin to bind. The operator's must be bound cluster-wide."""
    placement = [*_policy_crds(ours=True), *_policy_crds(ours=False)]
    viewer = [
        rule(READ, "dispatches fleetqueues memberclusters", names.GROUP),
        *job_rules(READ),
        *input_rules(READ),
        *(rule(READ, each["spec"]["names"]["plural"], each["spec"]["group"]) for each in placement),
        rule(READ, "events"),
        rule("get", "namespaces pods/log"),
        rule("list", "pods"),
    ]
    submitter = [*viewer, *job_rules("create update patch delete")]
    operator = [*viewer, *job_rules("patch"), rule("patch", "memberclusters", names.GROUP)]
    # Not `pods/exec`: bound everywhere, that would open the controller's pod, and the members' credentials.
    debugger = [*viewer, rule("create", "jobs/exec jobs/portforward", names.STREAMS_GROUP)]
    roles = {"viewer": viewer, "submitter": submitter, "operator": operator, "debugger": debugger}
    return [manifest(CLUSTER_ROLE, f"fleet-dispatcher-{name}", rules=rules) for name, rules in roles.items()]


def basic_user_rights() -> list[Json]:
    """Lets everybody create a Query, which an admission policy then authorises, and read queues and kinds."""
    ask = rule("create get delete", Query.plural, names.GROUP)
    read = [rule("get", FleetQueue.plural, names.GROUP), rule(READ, DeclaredKind.plural, names.GROUP)]
    return grant("fleet-dispatcher-basic-user", EVERYBODY, [ask, *read])

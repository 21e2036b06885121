"""The chart's manifests that come from the same data as `dispatcher install`, and the controller's rights."""

from dispatcher.api import names
from dispatcher.kube.resource import POD
from dispatcher.policies.crds import RECORDS
from dispatcher.policies.dialects import DIALECTS
from dispatcher.setup import objects
from dispatcher.setup.admission import admission_policies, deny_policy
from dispatcher.setup.builders import READ, WATCH, Rights, grants, input_rules, job_rules, rule
from dispatcher.setup.declared import CONTROLLER
from dispatcher.setup.streams import stream_objects
from jobkinds import KINDS
from jobkinds.gang import Json

# Deleting a CRD deletes its objects, and the hub would run distributed workloads without its policies.
KEEP = {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"}


def manifests() -> dict[str, list[Json]]:
    return {
        "generated/stand-ins.yaml": _kept(objects.stand_in_crds()),
        "generated/crds.yaml": _kept(objects.own_crds()),
        "generated/admission.yaml": _kept(admission_policies()),
        "generated/roles.yaml": [*objects.user_roles(), *objects.basic_user_rights()],
        "generated/controller.yaml": [
            *grants("fleet-dispatcher-controller", CONTROLLER, controller_rights()),
            *_dry_runs_only(),
        ],
        "generated/distribution.yaml": grants(
            "fleet-dispatcher-distribution", CONTROLLER, distribution_rights()
        ),
        "generated/streams.yaml": stream_objects(),
        "generated/retention.yaml": grants(
            "fleet-dispatcher-retention", CONTROLLER, {None: job_rules("delete")}
        ),
    }


def controller_rights() -> Rights:
    policies: dict[str, list[str]] = {}
    for dialect in DIALECTS.values():
        policies.setdefault(dialect.group, []).append(dialect.model.plural)
    placing = [rule(WATCH, " ".join(plurals), group) for group, plurals in policies.items()]
    records = " ".join(["dispatches", *(model.plural for model in RECORDS)])
    expiring = sorted({(kind.group, kind.plural) for kind in KINDS if kind.ttl_path})
    everywhere = [
        rule(f"{READ} create update patch delete", records, names.GROUP),
        rule(WATCH, "memberclusters", names.GROUP),
        rule(f"{WATCH} patch", "declaredkinds", names.GROUP),
        rule(f"{WATCH} create", "fleetqueues", names.GROUP),
        rule("update", "memberclusters/status fleetqueues/status declaredkinds/status", names.GROUP),
        rule(f"{WATCH} create delete", "queries", names.GROUP),
        rule("patch", "queries/status", names.GROUP),
        rule("get list create update delete", "keptlogs", names.LOGS_GROUP),
        *job_rules(f"{READ} patch"),
        # No operator on the hub applies these kinds' time to live.
        *(rule("delete", plural, group) for group, plural in expiring),
        *_on_status("update", job_rules(READ)),
        *input_rules(WATCH),
        *placing,
        *_on_status("patch", placing),
        rule(WATCH, "queues queueunits", "scheduling.x-k8s.io"),
        rule("patch", "queueunits queueunits/status", "scheduling.x-k8s.io"),
        rule(WATCH, "elasticquotatrees", "scheduling.sigs.k8s.io"),
        rule(WATCH, "resourcepolicies", "scheduling.alibabacloud.com"),
        rule(WATCH, "resourcequotas"),
        rule(WATCH, "priorityclasses", "scheduling.k8s.io"),
        rule(READ, "customresourcedefinitions", "apiextensions.k8s.io"),
        # What travels with a job.
        rule(READ, "namespaces configmaps secrets serviceaccounts services"),
        rule(READ, "roles rolebindings clusterrolebindings", "rbac.authorization.k8s.io"),
        # What doesn't, so that `why` can say so.
        rule("list", "networkpolicies", "networking.k8s.io"),
        rule("list", "poddisruptionbudgets", "policy"),
        rule("list", "resourceclaims", "resource.k8s.io"),
        rule("create", "events pods"),
    ]
    own = [rule("get create update", "leases", "coordination.k8s.io"), rule("create update", "configmaps")]
    return {None: everywhere, names.SYSTEM_NAMESPACE: own}


def distribution_rights() -> Rights:
    everywhere = [rule(READ, "*", "*"), rule("delete", "pods"), rule("delete", "replicasets", "apps")]
    return {None: everywhere, names.SYSTEM_NAMESPACE: [rule("create deletecollection", "secrets")]}


def _dry_runs_only() -> list[Json]:
    """Pod Security is asked with a pod, and RBAC can't tell a dry run from the real thing."""
    user = f"system:serviceaccount:{CONTROLLER['namespace']}:{CONTROLLER['name']}"
    validation = {
        "expression": f"request.dryRun || request.userInfo.username != '{user}'",
        "message": "the controller may create pods on the hub only in a dry run",
    }
    return deny_policy("fleet-dispatcher-controller", POD, ["CREATE"], validation)


def _on_status(verb: str, rules: list[Json]) -> list[Json]:
    return [
        each | {"verbs": [verb], "resources": [f"{name}/status" for name in each["resources"]]}
        for each in rules
    ]


def _kept(manifests: list[Json]) -> list[Json]:
    for each in manifests:
        each["metadata"] = each["metadata"] | {"annotations": each["metadata"].get("annotations", {}) | KEEP}
    return manifests

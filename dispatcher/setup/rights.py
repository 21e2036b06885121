"""What a hub's controller may do on a member."""

import shlex

from dispatcher.api import names
from dispatcher.api.member import MemberCluster
from dispatcher.setup.builders import READ, WATCH, Rights, job_rules, rule
from jobkinds import KINDS
from jobkinds.inputs import CLAIM_INPUTS

_RBAC = "rbac.authorization.k8s.io"
_KEEP = f"{READ} create update delete"
_EVERYTHING = f"{READ} create update patch delete deletecollection"


def join_command(member: MemberCluster) -> str:
    """The `join` that updates a member's rights. It repeats every flag and label, or they would be lost."""
    spec = member.spec
    words = ["dispatcher", "join", member.name, "--member-kubeconfig", "ADMIN_KUBECONFIG"]
    flags = {"copy-roles": spec.copy_roles, "distribute": spec.distribute, "autoscaling": spec.autoscaling}
    flags["streams"] = spec.streams
    words += [f"--{flag}" for flag, given in flags.items() if given]
    if request := spec.autoscaling and spec.autoscaling.provisioning_request:
        words += ["--provisioning-class", request.class_name]
        words += [
            w for pair in request.parameters.items() for w in ("--provisioning-parameter", "=".join(pair))
        ]
    for key, value in sorted(member.metadata.labels.items()):
        words += ["--label", f"{key}={value}"] if key != names.CLUSTER else []
    return shlex.join(words)


def member_rights(
    *,
    copy_roles: bool,
    distribute: bool,
    streams: bool = False,
    dry_runs: bool = False,
    autoscaling: bool = True,
) -> Rights:
    """`dry_runs` is for a member whose admission keeps us from really creating a job's pods.

    `join` always gives the rights of `autoscaling`, since an edit of the MemberCluster can turn that on.
    """
    everywhere = [
        rule(WATCH, "nodes resourcequotas limitranges persistentvolumeclaims persistentvolumes events"),
        rule(WATCH, "runtimeclasses", "node.k8s.io"),
        rule(WATCH, "storageclasses", "storage.k8s.io"),
        rule(WATCH, "customresourcedefinitions", "apiextensions.k8s.io"),
        rule(f"{WATCH} create", "namespaces"),
        rule(f"{WATCH} create", "priorityclasses", "scheduling.k8s.io"),
        rule(f"{READ} patch delete", "pods"),
        rule("patch", "pods/status"),
        rule("get", "pods/log"),
        rule(_KEEP, "configmaps secrets serviceaccounts services"),
        rule(WATCH, "deviceclasses resourceslices resourceclaims", "resource.k8s.io"),
        *(rule(_KEEP, each.plural, each.group) for each in CLAIM_INPUTS),
        *job_rules(f"{READ} create delete"),
        *(rule(f"{READ} create delete", each.plural, each.group) for each in KINDS.companion_types),
        # To tell a Job's next copy which indexes are settled, and then to start it.
        rule("patch", "jobs jobs/status", "batch"),
        # To have an elastic job's operator remove some of its pods.
        *(rule("patch", each.plural, each.group) for each in KINDS if each.scales),
        # A fence's timer is renewed by a patch too. Some clusters want this of whoever makes it an owner.
        rule("update", "jobs/finalizers", "batch"),
    ]
    own = [rule("create deletecollection", "pods")]
    if autoscaling:
        everywhere.append(rule(WATCH, "nodepools", "karpenter.sh"))
        own.append(rule(f"{WATCH} create delete", "podtemplates"))
        own.append(rule(f"{WATCH} create delete", "provisioningrequests", "autoscaling.x-k8s.io"))
    if dry_runs:
        everywhere.append(rule("create", "pods"))
    if copy_roles:
        # Without `escalate` and `bind`, RBAC lets us copy no Role that grants more than we hold. So we hold
        # what a Spark driver needs, and no more.
        everywhere.append(rule(_KEEP, "roles rolebindings", _RBAC))
        everywhere.append(rule(_EVERYTHING, "pods services configmaps persistentvolumeclaims"))
    if streams:
        # A WebSocket begins with a GET, and some versions also want the verb that kubectl's POST needs.
        everywhere.append(rule("get create", "pods/exec pods/portforward"))
        everywhere += [
            rule("get", each.plural, each.group) for kind in KINDS for each in kind.pod_owner_types
        ]
    if distribute:
        everywhere += [rule(_EVERYTHING, "*", "*"), rule("escalate bind", "roles clusterroles", _RBAC)]
    return {
        None: everywhere,
        names.SYSTEM_NAMESPACE: own,
        "kube-node-lease": [rule(WATCH, "leases", "coordination.k8s.io")],
    }

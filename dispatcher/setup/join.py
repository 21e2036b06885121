"""Adds a member to the fleet, and removes one."""

import base64
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml

from dispatcher.api import names
from dispatcher.api.member import KUBECONFIG_KEY, MemberCluster
from dispatcher.client.fleet import FleetClient
from dispatcher.client.hub import HubClient
from dispatcher.client.jobs import Job
from dispatcher.client.kinds import declarations_on
from dispatcher.declarations import kind_in_force
from dispatcher.errors import DispatcherError
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.errors import AlreadyExists, ApiError, Forbidden, NotFound, Unauthorized
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig, single_context
from dispatcher.kube.resource import (
    CONFIGMAP,
    NAMESPACE,
    POD,
    POD_TEMPLATE,
    PROVISIONING_REQUEST,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
)
from dispatcher.kube.scheme import MEMBER_CLUSTER
from dispatcher.setup.applying import apply_all, create_once, delete_all, wait_for
from dispatcher.setup.builders import Rights, grants, manifest
from dispatcher.setup.declared import grantable
from dispatcher.setup.dry_run_policy import dry_run_policy, probe_pod, shows_enforcement
from dispatcher.setup.identity import ensure_identity
from dispatcher.setup.objects import system_namespace
from dispatcher.setup.rights import member_rights
from dispatcher.streams import protocol
from jobkinds import KINDS
from jobkinds.declared import DeclaredJobKind
from jobkinds.gang import Json

log = logging.getLogger(__name__)

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?")
_ACCOUNT_PREFIX = "fleet-dispatcher-hub-"
_POLICY_SECONDS = 10


@dataclass(frozen=True)
class JoinOptions:
    context: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    distribute: bool = False
    copy_roles: bool = False
    autoscaling: bool = False
    provisioning_class: str | None = None
    """It implies `autoscaling`."""
    provisioning_parameters: Mapping[str, str] = field(default_factory=dict)
    streams: bool = False


def join(
    hub: HubClient, name: str, kubeconfig: str | Path, options: JoinOptions | None = None
) -> MemberCluster:
    """Adds a member. A repeat sets its labels and rights anew, and keeps cordons, taints and holds."""
    options = options or JoinOptions()
    if not _NAME.fullmatch(name):
        remedy = "use at most 63 lower-case letters, digits, '-' and '.'"
        raise DispatcherError(f"{name!r} can't name a member: {remedy}")
    account = _ACCOUNT_PREFIX + ensure_identity(hub.api)
    if options.streams and not hub.api.find(SERVICE, protocol.SERVICE, names.SYSTEM_NAMESPACE):
        raise DispatcherError(f"{protocol.OFF_FOR_THE_HUB}, before a member joins with --streams")
    admin = Credentials(read_kubeconfig(kubeconfig), options.context)
    with BlockingApi(admin) as member:
        uid = _cluster_uid(member)
        _check_cluster_identity(hub, name, uid, member.server)
        registration = _member_cluster(name, uid, options, hub.find(MemberCluster, name))
        # The hub's verdict on the labels and on our rights comes before any change to the member.
        with suppress(AlreadyExists):
            hub.api.create(MEMBER_CLUSTER, registration, dry_run=True)
        wait_for(lambda: not _namespace_is_ending(member), f"{name} is still deleting our earlier namespace")
        create_once(member, NAMESPACE, system_namespace())
        has_policy = _apply_policy(member, account)
        # The right to create pods everywhere comes only once the policy that limits it is in force.
        rights = partial(member_rights, copy_roles=options.copy_roles, distribute=options.distribute)
        local: Rights = {namespace: rules for namespace, rules in rights().items() if namespace}
        apply_all(member, _member_objects(account, local))
        credentials = _account_kubeconfig(name, admin, _token(member, account))
        dry_runs = has_policy and _comes_into_force(credentials)
        with KINDS.declaring(_declared_kinds(hub, member, name)):
            apply_all(
                member, _grants(account, {None: rights(streams=options.streams, dry_runs=dry_runs)[None]})
            )
    wait_for(lambda: _works(credentials), f"{name} still refuses the new ServiceAccount's token")
    data = {KUBECONFIG_KEY: base64.b64encode(yaml.safe_dump(credentials).encode()).decode()}
    hub.api.apply(SECRET, manifest(SECRET, _secret_name(name), data=data))
    return MemberCluster.model_validate(hub.api.apply(MEMBER_CLUSTER, registration))


def leave(
    hub: HubClient, name: str, kubeconfig: Path | None = None, context: str | None = None, force: bool = False
) -> list[Job]:
    """Returns the jobs still placed there. With the member's kubeconfig, removes what `join` made."""
    placed = FleetClient(hub).jobs_on(name)
    registered = hub.find(MemberCluster, name) if kubeconfig or placed else FleetClient(hub).member(name)
    if placed and not force:
        raise DispatcherError(
            f"{name} still holds {len(placed)} of our jobs, such as {placed[0]} in {placed[0].namespace}; "
            f"move them with `dispatcher drain {name}`, or pass --force to have them treated as lost"
        )
    member = BlockingApi.from_environment(kubeconfig, context) if kubeconfig else None
    if member:
        _check_cluster_identity(hub, name, _cluster_uid(member), member.server)
    placed = FleetClient(hub).mark_jobs_lost(name) if force else placed
    if registered:
        hub.api.delete(MEMBER_CLUSTER, name, uid=registered.metadata.uid)
    # Only the Secret that `join` made: one that an admin referred to may serve elsewhere.
    hub.api.delete(SECRET, _secret_name(name), names.SYSTEM_NAMESPACE)
    if member:
        with member:
            _clean(member, hub.identity())
    return placed


def _declared_kinds(hub: HubClient, member: BlockingApi, name: str) -> list[DeclaredJobKind]:
    """Those that neither cluster knows as something other than a job."""
    stored = declarations_on(hub)
    try:
        on_hub, refused = grantable(hub.api, stored)
    except Forbidden:  # The controller has looked at the hub's CRDs.
        on_hub, refused = list(filter(None, map(kind_in_force, stored))), {}
    on_member, refused_there = grantable(member, stored)
    both = {kind.name for kind in on_hub} & {kind.name for kind in on_member}
    for declaration, why in (refused | refused_there).items():
        log.warning("warning: for %s, the DeclaredKind %s is refused: %s", name, declaration, why)
    return [kind for kind in on_member if kind.name in both]


def _clean(member: BlockingApi, hub_id: str) -> None:
    account = _ACCOUNT_PREFIX + hub_id
    delete_all(member, _member_objects(account, member_rights(copy_roles=False, distribute=False)))
    with suppress(Forbidden):  # Then `join` couldn't make it either.
        delete_all(member, dry_run_policy(account))
    with suppress(NotFound):  # Few members serve them.
        member.delete_all(PROVISIONING_REQUEST, names.SYSTEM_NAMESPACE, labels={names.HUB: hub_id})
    for resource in (POD_TEMPLATE, POD):
        member.delete_all(resource, names.SYSTEM_NAMESPACE, labels={names.HUB: hub_id})
    accounts = member.list(SERVICE_ACCOUNT, names.SYSTEM_NAMESPACE)
    serves_another_hub = any(each["metadata"]["name"].startswith(_ACCOUNT_PREFIX) for each in accounts)
    is_a_hub = member.find(CONFIGMAP, names.IDENTITY_CONFIGMAP, names.SYSTEM_NAMESPACE)
    if not (serves_another_hub or is_a_hub):
        member.delete(NAMESPACE, names.SYSTEM_NAMESPACE)


def _cluster_uid(api: BlockingApi) -> str:
    """The UID of kube-system, which identifies a cluster: it is made once and can't be deleted."""
    return str(api.get(NAMESPACE, "kube-system")["metadata"]["uid"])


def _check_cluster_identity(hub: HubClient, name: str, uid: str, server: str) -> None:
    if uid == _cluster_uid(hub.api):
        raise DispatcherError(
            f"{server} is the hub itself, which runs no jobs; "
            "choose the member with --member-kubeconfig or --member-context"
        )
    uids = {each.name: each.metadata.annotations.get(names.CLUSTER_UID) for each in hub.all(MemberCluster)}
    if other := next((each for each, known in uids.items() if known == uid and each != name), None):
        raise DispatcherError(f"{server} is already the member {other}; a cluster has one name")
    if uids.get(name) not in (None, uid):
        raise DispatcherError(
            f"the member {name} is another cluster than {server}; "
            f"if that one is gone for good, first run `dispatcher leave {name}` with no kubeconfig"
        )


def _member_cluster(name: str, uid: str, options: JoinOptions, before: MemberCluster | None) -> Json:
    spec: Json = {"secretRef": {"name": _secret_name(name)}}
    spec |= {"copyRoles": options.copy_roles, "distribute": options.distribute}
    # Left out while it is off, since a hub with the CRD of an earlier release refuses the field.
    if options.streams or (before and before.spec.streams):
        spec["streams"] = options.streams
    if options.autoscaling:
        spec["autoscaling"] = {}
    if options.provisioning_class is not None:
        parameters = (
            {"parameters": dict(options.provisioning_parameters)} if options.provisioning_parameters else {}
        )
        spec["autoscaling"] = {"provisioningRequest": {"className": options.provisioning_class, **parameters}}
    elif options.provisioning_parameters:
        raise DispatcherError("a provisioning parameter needs a class: pass --provisioning-class")
    labels = {**options.labels, names.CLUSTER: name}
    metadata = {"name": name, "labels": labels, "annotations": {names.CLUSTER_UID: uid}}
    return {"metadata": metadata, "spec": spec}


def _namespace_is_ending(member: BlockingApi) -> bool:
    namespace = member.find(NAMESPACE, names.SYSTEM_NAMESPACE)
    return namespace is not None and "deletionTimestamp" in namespace["metadata"]


def _secret_name(member: str) -> str:
    return f"member-{member}"


def _member_objects(account: str, rights: Rights) -> list[Json]:
    """The account, token and roles. Their names hold the hub's identity, so hubs can share a member."""
    token = manifest(SECRET, account, type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": account}
    return [manifest(SERVICE_ACCOUNT, account), token, *_grants(account, rights)]


def _grants(account: str, rights: Rights) -> list[Json]:
    subject = {"kind": SERVICE_ACCOUNT.kind, "name": account, "namespace": names.SYSTEM_NAMESPACE}
    return grants(account, subject, rights)


def _apply_policy(member: BlockingApi, account: str) -> bool:
    """False if the member is too old for admission policies, or this admin may make none."""
    try:
        apply_all(member, dry_run_policy(account))
    except (NotFound, Forbidden):
        return False
    return True


def _comes_into_force(kubeconfig: Json) -> bool:
    """Whether the policy does. It never will where the API server's plug-in for such policies is off."""
    enforced: bool | None = False

    def probe() -> bool | None:
        nonlocal enforced
        enforced = False
        try:
            api.create(POD, probe_pod(), dry_run=True)
        except ApiError as error:
            enforced = shows_enforcement(error.message)
        return enforced

    with BlockingApi.connect(kubeconfig) as api, suppress(DispatcherError):
        wait_for(probe, "the policy isn't in force", _POLICY_SECONDS)
    # If another policy still answers first, the plug-in is on, and has had time to load ours.
    return enforced is not False


def _token(member: BlockingApi, account: str) -> str:
    encoded = wait_for(
        lambda: member.get(SECRET, account, names.SYSTEM_NAMESPACE).get("data", {}).get("token"),
        f"{member.server} has still issued no token; check that its kube-controller-manager runs",
    )
    return base64.b64decode(encoded).decode()


def _account_kubeconfig(name: str, admin: Credentials, token: str) -> Json:
    """The kubeconfig that the hub stores. It has no file, no command and none of the admin's identity."""
    kept = ("certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    cluster = {"server": admin.server} | {key: admin.cluster[key] for key in kept if key in admin.cluster}
    if authority := admin.cluster.get("certificate-authority"):
        data = base64.b64encode(Path(authority).read_bytes()).decode()
        cluster.setdefault("certificate-authority-data", data)
    return single_context(name, cluster, {"token": token}, names.SYSTEM_NAMESPACE)


def _works(kubeconfig: Json) -> bool:
    with BlockingApi.connect(kubeconfig) as api:
        try:
            api.list(POD, names.SYSTEM_NAMESPACE)
        except (Unauthorized, Forbidden):
            return False
    return True

"""Where our own objects and the job kinds are served."""

from dispatcher.api import names
from dispatcher.api.base import HubObject
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.kube.resource import CONFIGMAP, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT, Resource
from jobkinds import KINDS
from jobkinds.kind import JobKind


def _ours(model: type[HubObject]) -> Resource:
    return Resource(names.GROUP, names.VERSION, model.plural, model.__name__, model.namespaced)


def resource_of(kind: JobKind) -> Resource:
    return Resource(kind.group, kind.version, kind.plural, kind.kind)


DISPATCH, MEMBER_CLUSTER, FLEET_QUEUE = _ours(Dispatch), _ours(MemberCluster), _ours(FleetQueue)
JOB_KINDS = {resource_of(kind): kind for kind in KINDS}
CONFIGURATION = {resource.kind: resource for resource in (CONFIGMAP, SECRET, SERVICE_ACCOUNT)}
SUPPLIES = CONFIGURATION | {resource.kind: resource for resource in (ROLE, ROLE_BINDING)}

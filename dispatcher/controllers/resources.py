"""Where our own objects and the job kinds are served."""

from dispatcher.api.dispatch import Dispatch
from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.client.hub import job_resource, resource_of
from dispatcher.kube.resource import CONFIGMAP, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT
from jobkinds import KINDS

DISPATCH, MEMBER_CLUSTER, FLEET_QUEUE = (
    resource_of(Dispatch),
    resource_of(MemberCluster),
    resource_of(FleetQueue),
)
JOB_KINDS = {job_resource(kind): kind for kind in KINDS}
CONFIGURATION = {resource.kind: resource for resource in (CONFIGMAP, SECRET, SERVICE_ACCOUNT)}
SUPPLIES = CONFIGURATION | {resource.kind: resource for resource in (ROLE, ROLE_BINDING)}

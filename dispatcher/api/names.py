"""Every name of ours that other programs can see."""

import zlib

GROUP = "fleet-dispatcher.dev"
LOGS_GROUP = f"logs.{GROUP}"
"""A group apart, so that a role with every resource of ours gives no access to logs."""
STREAMS_GROUP = f"streams.{GROUP}"
"""It has only rights, those of `exec` and `port-forward`, and is apart for the same reason."""
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
SYSTEM_NAMESPACE = "fleet-dispatcher"
DEFAULT_QUEUE = "default"
IDENTITY_CONFIGMAP = "hub-identity"
USER_POLICY = "fleet-dispatcher-users"

# What people put on jobs, namespaces and members.
QUEUE = f"{GROUP}/queue"
CLUSTER = f"{GROUP}/cluster"
MANAGED_BY = f"{GROUP}/hub"
MOVE = f"{GROUP}/move"
CONFIRMED_LOST = f"{GROUP}/confirmed-lost"
CLUSTER_UID = f"{GROUP}/cluster-uid"
KUBE_QUEUED = f"{GROUP}/kube-queued"
RIGID = f"{GROUP}/rigid"
SHARED = f"{GROUP}/shared"
USER = f"{GROUP}/user"
RESUBMITTED_FROM = f"{GROUP}/resubmitted-from"
FIRST_RUN = f"{GROUP}/first-run"

# What marks an object on a member as ours.
HUB = f"{GROUP}/hub"
OWNER = f"{GROUP}/owner"
ATTEMPT = f"{GROUP}/attempt"
ROLE = f"{GROUP}/role"
PLACEMENT = f"{GROUP}/placement"
PLACEHOLDER = f"{GROUP}/placeholder"
FENCE = f"{GROUP}/fence"
DIGEST = f"{GROUP}/digest"
SOURCE = f"{GROUP}/source"
REVISION = f"{GROUP}/revision"
ADOPTED = f"{GROUP}/adopted"

LEADER = f"{GROUP}/leader"
NODE_MEMORY = f"{GROUP}/node-memory"
USAGE = f"{GROUP}/usage"
SIZE = f"{GROUP}/size"
GATE = f"{GROUP}/hand-over"
FINALIZER = f"{GROUP}/clean-up"


def dispatch_name(kind: str, job_name: str) -> str:
    name = f"{kind.lower()}-{job_name}"
    # A job with so long a name can't run, but it still needs a Dispatch to say so.
    return name if len(name) <= 253 else f"{name[:240]}{zlib.crc32(name.encode()):08x}"


def node_memory_name(member: str) -> str:
    """The ConfigMap, in the system namespace, with what is remembered of a member's nodes."""
    return f"node-memory-{member}"

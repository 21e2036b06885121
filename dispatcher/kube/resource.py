"""Kinds of API object, and where they are served."""

from dataclasses import dataclass
from functools import cached_property, partial
from urllib.parse import quote

from dispatcher.kube.errors import Invalid


@dataclass(frozen=True)
class Resource:
    """A kind of API object in one version, like client-go's RESTMapping."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def _root(self) -> str:
        return root_path(self.api_version)

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        """The URL path of a collection or an object. Without a namespace, a collection spans them all."""
        path = self._root
        if namespace and self.namespaced:
            path += f"/namespaces/{_segment(namespace)}"
        path += f"/{self.plural}"
        if name is not None:
            path += f"/{_segment(name)}"
        return f"{path}/{subresource}" if subresource else path


def root_path(api_version: str) -> str:
    segments = [_segment(part) for part in api_version.split("/", 1)]
    return "/".join(["/apis" if len(segments) == 2 else "/api", *segments])


def _segment(name: str) -> str:
    # These would address the collection or its parent, where a DELETE does far more than was meant.
    if name in ("", ".", "..") or "/" in name:
        raise Invalid(400, "BadRequest", f"{name!r} is not a valid name")
    return quote(name, safe=":", errors="replace")


_cluster_wide = partial(Resource, namespaced=False)
_DRA = "resource.k8s.io"
_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"

POD = Resource("", "v1", "pods", "Pod")
POD_TEMPLATE = Resource("", "v1", "podtemplates", "PodTemplate")
NODE = _cluster_wide("", "v1", "nodes", "Node")
NAMESPACE = _cluster_wide("", "v1", "namespaces", "Namespace")
CONFIGMAP = Resource("", "v1", "configmaps", "ConfigMap")
SECRET = Resource("", "v1", "secrets", "Secret")
SERVICE = Resource("", "v1", "services", "Service")
ENDPOINTS = Resource("", "v1", "endpoints", "Endpoints")
SERVICE_ACCOUNT = Resource("", "v1", "serviceaccounts", "ServiceAccount")
EVENT = Resource("", "v1", "events", "Event")
RESOURCE_QUOTA = Resource("", "v1", "resourcequotas", "ResourceQuota")
LIMIT_RANGE = Resource("", "v1", "limitranges", "LimitRange")
CLAIM = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUME = _cluster_wide("", "v1", "persistentvolumes", "PersistentVolume")
DEPLOYMENT = Resource("apps", "v1", "deployments", "Deployment")
REPLICA_SET = Resource("apps", "v1", "replicasets", "ReplicaSet")
STATEFUL_SET = Resource("apps", "v1", "statefulsets", "StatefulSet")
JOB = Resource("batch", "v1", "jobs", "Job")
CRON_JOB = Resource("batch", "v1", "cronjobs", "CronJob")
AUTOSCALER = Resource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
PROVISIONING_REQUEST = Resource("autoscaling.x-k8s.io", "v1", "provisioningrequests", "ProvisioningRequest")
NODE_POOL = _cluster_wide("karpenter.sh", "v1", "nodepools", "NodePool")
LEASE = Resource("coordination.k8s.io", "v1", "leases", "Lease")
PRIORITY_CLASS = _cluster_wide("scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass")
RUNTIME_CLASS = _cluster_wide("node.k8s.io", "v1", "runtimeclasses", "RuntimeClass")
STORAGE_CLASS = _cluster_wide("storage.k8s.io", "v1", "storageclasses", "StorageClass")
DEVICE_CLASS = _cluster_wide(_DRA, "v1", "deviceclasses", "DeviceClass")
RESOURCE_SLICE = _cluster_wide(_DRA, "v1", "resourceslices", "ResourceSlice")
RESOURCE_CLAIM = Resource(_DRA, "v1", "resourceclaims", "ResourceClaim")
RESOURCE_CLAIM_TEMPLATE = Resource(_DRA, "v1", "resourceclaimtemplates", "ResourceClaimTemplate")
ROLE = Resource(_RBAC, "v1", "roles", "Role")
ROLE_BINDING = Resource(_RBAC, "v1", "rolebindings", "RoleBinding")
CLUSTER_ROLE = _cluster_wide(_RBAC, "v1", "clusterroles", "ClusterRole")
CLUSTER_ROLE_BINDING = _cluster_wide(_RBAC, "v1", "clusterrolebindings", "ClusterRoleBinding")
CRD = _cluster_wide("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")
API_SERVICE = _cluster_wide("apiregistration.k8s.io", "v1", "apiservices", "APIService")
ADMISSION_POLICY = _cluster_wide(_ADMISSION, "v1", "validatingadmissionpolicies", "ValidatingAdmissionPolicy")
ADMISSION_BINDING = _cluster_wide(
    _ADMISSION, "v1", "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"
)

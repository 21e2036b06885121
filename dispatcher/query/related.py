"""The reads of the hub that a job's warnings need. The controller makes them, or else the asker does."""

from typing import NamedTuple

from dispatcher.kube import calls
from dispatcher.kube.resource import (
    CLUSTER_ROLE_BINDING,
    RESOURCE_CLAIM,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    Resource,
)
from dispatcher.lifecycle.dependencies import TOKEN_TYPE
from dispatcher.warnings.dependencies import shared_claims
from dispatcher.warnings.surroundings import summary
from jobkinds.gang import Gang, Json
from jobkinds.kind import JobKind
from jobkinds.references import account_of

_SELECTING_PODS = (
    SERVICE,
    Resource("networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy"),
    Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget"),
)


class HubRead(NamedTuple):
    """A list of the job's namespace."""

    resource: Resource
    fields: str | None = None

    def summaries(self, items: list[Json]) -> list[Json]:
        return [summary(calls.typed(self.resource, each)) for each in items]


def reads_for(kind: JobKind, job: Json, gang: Gang) -> list[HubRead]:
    accounts = set(map(account_of, gang.podsets))
    resources = [SERVICE_ACCOUNT, *_SELECTING_PODS]
    if accounts != {"default"} or kind.pod_creator:
        resources += ROLE, ROLE_BINDING, CLUSTER_ROLE_BINDING
    if shared_claims(gang):
        resources.append(RESOURCE_CLAIM)
    names_secrets = any(each.kind == "Secret" and not each.pull_secret for each in kind.references(job, gang))
    return [*map(HubRead, resources), *([HubRead(SECRET, f"type={TOKEN_TYPE}")] if names_secrets else [])]

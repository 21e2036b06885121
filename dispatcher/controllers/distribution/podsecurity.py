"""Holds a member's copy to the Pod Security level that its namespace has on the hub."""

from collections.abc import Mapping

from dispatcher.controllers.podsecurity import violation
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Forbidden
from dispatcher.lifecycle.podsecurity import level_of
from dispatcher.policies.model.index import PolicyIndex
from dispatcher.policies.model.objects import UNITED, Ref, pod_templates
from dispatcher.policies.uniteddeployment.workloads import plan
from jobkinds.gang import Json


class CopySecurityChecker:
    """The hub itself judges only pods, and none of these ever runs there. So it is asked in a dry run."""

    def __init__(self, api: Api, index: PolicyIndex) -> None:
        self._api, self._index = api, index

    def labels(self, namespace: str) -> Mapping[str, str]:
        return self._index.namespaces.get(namespace, {})

    async def check(self, copy: Json) -> None:
        """Raises Forbidden."""
        ref = Ref.of(copy)
        if level_of(self.labels(ref.namespace)) is None:
            return
        # A subset's patch can change anything in the pod.
        workloads = (
            list((plan(copy, {}, {}, 0).workloads or {}).values()) if ref.group_kind == UNITED else [copy]
        )
        for template in pod_templates(workloads):
            try:
                decision = await violation(self._api, ref.namespace, template)
            except (KeyError, TypeError, AttributeError):
                decision = "its pod template is malformed"
            if decision:
                raise Forbidden(403, "PodSecurity", f"by its namespace's level on the hub: {decision}")

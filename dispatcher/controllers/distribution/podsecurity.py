"""Holds a member's copy to the Pod Security level that its namespace has on the hub."""

from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.podsecurity import violation
from dispatcher.kube.errors import Forbidden
from dispatcher.lifecycle.podsecurity import level_of
from dispatcher.policies.model.objects import UNITED, Ref, pod_templates
from dispatcher.policies.uniteddeployment.workloads import plan
from jobkinds.gang import Json


async def check_pod_security(hub: HubCache, copy: Json) -> None:
    """Raises Forbidden. The hub judges only pods, and none of these runs there, so this is a dry run."""
    ref = Ref.of(copy)
    if level_of(hub.namespace_labels(ref.namespace)) is None:
        return
    # A subset's patch can change anything in the pod.
    workloads = [*(plan(copy, {}, {}, 0).workloads or {}).values()] if ref.group_kind == UNITED else [copy]
    for template in pod_templates(workloads):
        try:
            problem = await violation(hub.api, ref.namespace, template)
        except (KeyError, TypeError, AttributeError):
            problem = "its pod template is malformed"
        if problem:
            raise Forbidden(403, "PodSecurity", f"by its namespace's level on the hub: {problem}")

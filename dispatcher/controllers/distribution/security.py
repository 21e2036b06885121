"""Holds a member's copy to the Pod Security level that its namespace has on the hub."""

from collections.abc import Mapping

from dispatcher.kube.api import Api
from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.resource import POD
from dispatcher.policies.book import PolicyBook
from dispatcher.policies.objects import UNITED, Ref, annotations_of, pod_templates
from dispatcher.policies.united.workloads import plan
from jobkinds.gang import Json

SECURITY_LABELS = "pod-security.kubernetes.io/"


class Security:
    """The hub itself judges only pods, and none of these ever runs there. So it is asked in a dry run."""

    def __init__(self, api: Api, book: PolicyBook) -> None:
        self._api, self._book = api, book

    def labels(self, namespace: str) -> Mapping[str, str]:
        return self._book.namespaces.get(namespace, {})

    async def check(self, copy: Json) -> None:
        """Raises Forbidden."""
        ref = Ref.of(copy)
        if self.labels(ref.namespace).get(f"{SECURITY_LABELS}enforce", "privileged") == "privileged":
            return
        # A subset's patch can change anything in the pod.
        workloads = (
            list((plan(copy, {}, {}, 0).workloads or {}).values()) if ref.group_kind == UNITED else [copy]
        )
        for template in pod_templates(workloads):
            # These would be refused for reasons of their own, before the level is looked at.
            lookups = ("serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName")
            spec = {key: value for key, value in template["spec"].items() if key not in lookups}
            metadata = {
                "generateName": "probe-",
                "namespace": ref.namespace,
                "annotations": annotations_of(template),
            }
            try:
                await self._api.create(POD, {"metadata": metadata, "spec": spec}, dry_run=True)
            except ApiError as error:
                if "violates PodSecurity" in error.message:
                    words = error.message[error.message.index("violates PodSecurity") :]
                    raise Forbidden(403, "PodSecurity", f"in its namespace on the hub, it {words}") from None
                # Validation and quota come after the level, so their refusals mean that it passed.
                if not (error.status == 422 or "quota" in error.message):
                    raise

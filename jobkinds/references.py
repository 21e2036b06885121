"""The objects that pods name, and that must therefore exist where they run."""

from collections.abc import Iterable, Iterator

from jobkinds.gang import Gang, Json, PodSet
from jobkinds.kind import JobKind, Reference
from jobkinds.pods import containers_of
from jobkinds.podshape import SECRET_REF_VOLUMES

IN_EVERY_CLUSTER = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
"""Every cluster makes its own of these, in every namespace."""


def references_of(gang: Gang, others: Iterable[Reference] = ()) -> frozenset[Reference]:
    """One reference for each object that the pods name. It is optional only if every use is."""
    found: dict[tuple[str, str], Reference] = {}
    of_pods = (use for podset in gang.podsets for use in _of_pod(podset.template["spec"]))
    classes = (name for podset in gang.podsets for name in podset.claim_classes)
    for use in (*of_pods, *(Reference("StorageClass", name, optional=True) for name in classes), *others):
        key = (use.kind, use.name)
        if use.name and key not in IN_EVERY_CLUSTER:
            seen = found.get(key, use)
            found[key] = Reference(*key, seen.optional and use.optional, seen.pull_secret or use.pull_secret)
    return frozenset(found.values())


def account_of(podset: PodSet) -> str:
    return str(podset.template["spec"].get("serviceAccountName") or "default")


def creators_account(kind: JobKind, gang: Gang) -> str | None:
    """The ServiceAccount of the pod that creates the job's others, if one does."""
    return next((account_of(podset) for podset in gang.podsets if podset.role == kind.pod_creator), None)


def volume_references(volume: Json) -> Iterator[Reference]:
    yield _named("ConfigMap", volume.get("configMap"))
    yield _named("Secret", volume.get("secret"), "secretName")
    yield _named("Secret", volume.get("azureFile"), "secretName")
    yield _named("Secret", volume.get("csi", {}).get("nodePublishSecretRef"))
    yield _named("PersistentVolumeClaim", volume.get("persistentVolumeClaim"), "claimName")
    for source in SECRET_REF_VOLUMES:
        yield _named("Secret", volume.get(source, {}).get("secretRef"))
    for projection in volume.get("projected", {}).get("sources", ()):
        yield _named("ConfigMap", projection.get("configMap"))
        yield _named("Secret", projection.get("secret"))


def _of_pod(spec: Json) -> Iterator[Reference]:
    yield Reference("ServiceAccount", spec.get("serviceAccountName", ""))
    yield Reference("PriorityClass", spec.get("priorityClassName", ""))
    yield Reference("RuntimeClass", spec.get("runtimeClassName", ""))
    yield Reference("Service", spec.get("subdomain", ""), optional=True)
    for secret in spec.get("imagePullSecrets", ()):
        yield Reference("Secret", secret.get("name", ""), pull_secret=True)
    for volume in spec.get("volumes", ()):
        yield from volume_references(volume)
    for container in containers_of(spec):
        for source in (variable.get("valueFrom", {}) for variable in container.get("env", ())):
            yield _named("ConfigMap", source.get("configMapKeyRef"))
            yield _named("Secret", source.get("secretKeyRef"))
        for source in container.get("envFrom", ()):
            yield _named("ConfigMap", source.get("configMapRef"))
            yield _named("Secret", source.get("secretRef"))


def _named(kind: str, source: Json | None, field: str = "name") -> Reference:
    """The reference in a source, with an empty name if the source is absent."""
    source = source or {}
    return Reference(kind, source.get(field, ""), optional=source.get("optional") is True)

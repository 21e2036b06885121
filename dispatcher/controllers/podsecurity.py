"""Asks the hub's own Pod Security admission about a pod, in a dry run."""

from dispatcher.kube.api import Api
from dispatcher.kube.errors import Forbidden, Invalid
from dispatcher.kube.resource import POD
from dispatcher.lifecycle import podsecurity
from jobkinds import KINDS
from jobkinds.gang import Json

_PROBE = "pod-security-probe"
_REFUSED = f'pods "{_PROBE}" is forbidden: '


async def violation(api: Api, namespace: str, template: Json) -> str | None:
    """Why the namespace's level forbids such a pod, or None. Raises ApiError if the hub didn't judge it."""
    pod = podsecurity.probe_of(template)
    # Our own admission policy refuses this label. It runs after Pod Security and before webhooks and quotas.
    pod["metadata"] |= {"name": _PROBE, "namespace": namespace, "labels": {KINDS.job_name_labels[0]: _PROBE}}
    try:
        await api.create(POD, pod, dry_run=True)
    except (Forbidden, Invalid) as error:
        # Only the beginning is trusted, since the rest can quote the job.
        if error.message.startswith(f"{_REFUSED}violates PodSecurity"):
            return error.message.removeprefix(_REFUSED)
        if error.message.startswith(f"{_REFUSED}ValidatingAdmissionPolicy"):
            return None
        if isinstance(error, Invalid):
            # A pod is validated before it is judged, so this one hasn't passed.
            return f"its pod is refused: {error.message.partition(' is invalid: ')[2] or error}"
        raise
    return None

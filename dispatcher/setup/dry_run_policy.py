"""The admission policy on a member that limits a hub's right to create a job's pods to dry runs."""

from dispatcher.api import names
from dispatcher.api.settings import Settings
from dispatcher.kube.resource import ADMISSION_BINDING, POD
from dispatcher.lifecycle.reservation.placeholders import placeholder
from dispatcher.planning.model.plan import RolePlan
from dispatcher.setup.admission import deny_policy
from jobkinds.gang import Json
from jobkinds.resources import Resources

_PROBE = f"{names.GROUP}/policy-probe"
_MESSAGE = f"outside {names.SYSTEM_NAMESPACE}, the hub may create pods only in a dry run"


def dry_run_policy(account: str) -> list[Json]:
    """RBAC can't tell a dry run from the real thing. The policy is named after the hub's account."""
    # With `--distribute` the account may place pods, and could remove this policy anyway.
    unlimited = (
        f"authorizer.group('{ADMISSION_BINDING.group}').resource('{ADMISSION_BINDING.plural}')"
        ".check('delete').allowed()"
    )
    # It refuses one marked dry run too, so that it can be shown to work without making a pod.
    allowed = (
        f"!object.metadata.?labels[?'{_PROBE}'].hasValue()"
        f" && (request.dryRun || request.namespace == '{names.SYSTEM_NAMESPACE}' || {unlimited})"
    )
    validation = {"expression": allowed, "message": _MESSAGE, "reason": "Forbidden"}
    policy, binding = deny_policy(account, POD, ["CREATE"], validation)
    is_hub = f"request.userInfo.username == 'system:serviceaccount:{names.SYSTEM_NAMESPACE}:{account}'"
    policy["spec"]["matchConditions"] = [{"name": "hub", "expression": is_hub}]
    return [policy, binding]


def probe_pod(image: str | None = None) -> Json:
    """For the hub's account to create in a dry run. Nothing else should refuse it, as it is a placeholder."""
    return placeholder(
        RolePlan("probe", 1, Resources(), ()),
        {},
        "none",
        name="policy-probe",
        labels={_PROBE: "true"},
        priority_class=None,
        image=image or Settings().pause_image,
        deadline_seconds=1,
    )


def shows_enforcement(refusal: str) -> bool | None:
    """What the probe's refusal says of our policy. None if another policy hid it, as only one is named."""
    if _MESSAGE in refusal:
        return True
    return None if " is forbidden: ValidatingAdmissionPolicy " in refusal else False

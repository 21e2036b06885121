"""What `dispatcher doctor` says of a member's DeviceClasses."""

from dispatcher.planning.devices.cel_syntax import Unjudgeable
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.query.answers import DoctorCheck, Finding

_CLASSES_NAMED = 10


def device_findings(cluster: Cluster) -> list[Finding]:
    """Nothing for a member without classes. Otherwise what each class's devices are charged as."""
    inventory, check = cluster.objects.devices, DoctorCheck("devices", cluster.name)
    found, charged = [], []
    for name, device_class in sorted(inventory.classes.items())[:_CLASSES_NAMED]:
        try:
            survey = inventory.survey(device_class.selectors)
        except Unjudgeable as error:
            message = f"no job can claim the DeviceClass {name}: {error}"
            found.append(check.finding("warning", message, "change the class's selectors"))
            continue
        count = sum(mask.bit_count() for mask in survey.masks.values())
        charged.append(
            f"{count} of {name}, charged as {' or '.join(sorted(inventory.charged_as(name, survey)))}"
        )
    return [*found, *([check.finding("ok", f"it has {'; '.join(charged)}")] if charged else [])]

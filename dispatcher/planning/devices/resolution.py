"""Works out what a gang's claims ask of one member, and what its queue would pay for them there."""

from collections.abc import Mapping
from dataclasses import replace

from dispatcher.planning.devices.cel_syntax import Unjudgeable
from dispatcher.planning.devices.inventory import DeviceInventory, Survey, check_budget
from dispatcher.planning.devices.selectors import steps_of
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.selectors import ANY_NODE, NodeRule
from jobkinds.devices import ClaimSpec, DeviceClaim, DeviceOption
from jobkinds.gang import Gang
from jobkinds.limits import MAX_DEVICE_OPTIONS
from jobkinds.resources import Resources
from queues.codes import Code

_UNJUDGED = {
    "adminAccess": "admin access, which reaches devices that are in use and so can't be charged",
    "capacity": "a share of a device's capacity, which the dispatcher can't count",
}


def with_least_charges(gang: Gang, mapping: Mapping[str, str]) -> Gang:
    """The gang with what its claims cost on any member, so that a spent limit is found without a plan."""

    def priced(claim: DeviceClaim) -> DeviceClaim:
        total = Resources()
        for request in () if claim.shared else claim.spec.requests:
            most = Resources()
            for option in request:
                if resource := mapping.get(option.device_class):
                    most |= Resources({resource: option.count or 1})
            total += most
        return replace(claim, charge=total)

    if not any(podset.claims for podset in gang.podsets):
        return gang
    podsets = (replace(podset, claims=tuple(map(priced, podset.claims))) for podset in gang.podsets)
    return replace(gang, podsets=tuple(podsets))


def check_judgeable(spec: ClaimSpec) -> None:
    """Raises Unjudgeable for what no member's devices could make judgeable."""
    if field := spec.unjudged:
        unknown = f"the field {field}, which the dispatcher doesn't know"
        raise Unjudgeable(f"it asks for {_UNJUDGED.get(field, unknown)}")
    for option in spec.options:
        for expression in option.selectors:
            steps_of(expression)


class ClaimResolver:
    """For one gang on one member. Its claims share one budget of work."""

    def __init__(self, inventory: DeviceInventory, namespace: str) -> None:
        self._inventory, self._namespace = inventory, namespace
        self._surveys: dict[tuple[str, ...], Survey] = {}
        self._options = 0

    def resolve(self, claim: DeviceClaim) -> DeviceClaim | Obstacle:
        """The claim as the member would have it, with its charge."""
        found = claim if claim.resolved else self._on_member(claim)
        if isinstance(found, Obstacle):
            return found
        if missing := [name for name in found.spec.classes if name not in self._inventory.classes]:
            message = f"it has no DeviceClass {missing[0]}, which the {claim.title} asks for"
            remedy = "install that class's driver there, which takes Kubernetes 1.34"
            return Obstacle(Code.MISSING_DEVICE_CLASS, message, remedy, permanent=True)
        try:
            check_judgeable(found.spec)
            self._options += sum(1 + len(option.matched) for option in found.spec.options)
            if self._options > MAX_DEVICE_OPTIONS:
                raise Unjudgeable(
                    f"it takes the gang past {MAX_DEVICE_OPTIONS} device requests and constraints"
                )
            charge = sum(map(self._charge, found.spec.requests), Resources())
        except Unjudgeable as error:
            return _unjudged(f"{claim.title}: {error}")
        return found if found.resolved else replace(found, charge=charge, resolved=True)

    def nodes_of(self, claim: DeviceClaim) -> NodeRule:
        """A shared claim that is allocated binds its pods to the nodes that reach its devices."""
        there = self._inventory.shared.get((self._namespace, claim.source)) if claim.shared else None
        return there.nodes if there else ANY_NODE

    def _on_member(self, claim: DeviceClaim) -> DeviceClaim | Obstacle:
        key, subject = (self._namespace, claim.source), claim.title.replace(" ", f" {self._namespace}/")
        if claim.shared:
            there = self._inventory.shared.get(key)
            if there is None or there.terminating or there.claim is None:
                message = f"the {subject} {'is being deleted' if there else 'does not exist here'}"
                return Obstacle(Code.MISSING_CLAIM, message, "create it on this member", permanent=True)
            return _unjudged(there.claim) if isinstance(there.claim, str) else there.claim
        template = self._inventory.templates.get(key)
        if claim.devices is not None and (template is None or template.users is not None):
            return claim
        if template is None:
            return missing_template(claim, self._namespace)
        if isinstance(own := template.claim, str):
            return _unjudged(own)
        if claim.devices is None or claim.domain or is_same_template(claim, own):
            return own
        remedy = "make the two equal, delete one, or rename the hub's"
        return Obstacle(
            Code.DEPENDENCY_CONFLICT, f"the {subject} differs from the hub's", remedy, permanent=True
        )

    def _charge(self, request: tuple[DeviceOption, ...]) -> Resources:
        """The member's scheduler chooses among the options, and again for each replacement."""
        most = Resources()
        for option in request:
            survey = self._survey(option)
            count = option.count or self._most_on_a_node(survey)
            mapped = self._inventory.mapping.get(option.device_class)
            # Nodes that are yet to come could bring any number of devices, of any driver.
            if not (survey.masks or (mapped and option.count) or len(request) > 1):
                what = "how many they are" if mapped else "what they are charged as"
                raise Unjudgeable(f"no device of {option.device_class} here matches it, to tell {what}")
            most |= Resources(dict.fromkeys(self._inventory.charged_as(option.device_class, survey), count))
        return most

    def _survey(self, option: DeviceOption) -> Survey:
        selectors = self._inventory.classes[option.device_class].selectors + option.selectors
        if selectors not in self._surveys:
            self._surveys[selectors] = self._inventory.survey(selectors)
            check_budget(sum(each.steps for each in self._surveys.values()))
        return self._surveys[selectors]

    def _most_on_a_node(self, survey: Survey) -> int:
        counts = {
            node: sum(survey.masks.get(each.name, 0).bit_count() for each in slices)
            for node, slices in self._inventory.by_node.items()
        }
        return counts.pop(None, 0) + max(counts.values(), default=0)


def missing_template(claim: DeviceClaim, namespace: str) -> Obstacle:
    message = f"the ResourceClaimTemplate {namespace}/{claim.source} is neither here nor on the hub"
    return Obstacle(Code.MISSING_DEPENDENCY, message, "create it on the hub", permanent=True)


def is_same_template(one: DeviceClaim, other: DeviceClaim | str) -> bool:
    return not isinstance(other, str) and (one.devices, one.config) == (other.devices, other.config)


def _unjudged(message: str) -> Obstacle:
    remedy = "change the claim; docs/devices.md lists what can be judged"
    return Obstacle(Code.UNJUDGED_CLAIM, f"the {message}", remedy, permanent=True)

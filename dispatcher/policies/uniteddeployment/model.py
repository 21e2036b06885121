"""UnitedDeployment: one workload for each subset of a cluster's nodes."""

from typing import Literal, Self

from pydantic import Field, model_validator

from dispatcher.api.base import AGE, Column, Condition, HubObject, Model, Time, with_condition
from dispatcher.policies.dialects.base import Amount, Count, LabelSelector, Part
from jobkinds.gang import Json, clipped

VERSIONS = ("v1alpha1", "v1beta1")
WORKLOADS = {
    "deployment_template": ("apps/v1", "Deployment"),
    "stateful_set_template": ("apps/v1", "StatefulSet"),
    "advanced_stateful_set_template": ("apps.kruise.io/v1beta1", "StatefulSet"),
    "clone_set_template": ("apps.kruise.io/v1alpha1", "CloneSet"),
}


class WorkloadTemplate(Part):
    metadata: Json = {}
    spec: Json


class Template(Part):
    deployment_template: WorkloadTemplate | None = None
    stateful_set_template: WorkloadTemplate | None = None
    advanced_stateful_set_template: WorkloadTemplate | None = None
    clone_set_template: WorkloadTemplate | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if sum(getattr(self, field) is not None for field in WORKLOADS) != 1:
            raise ValueError(
                "needs exactly one of deploymentTemplate, statefulSetTemplate, advancedStatefulSetTemplate "
                "and cloneSetTemplate"
            )
        return self

    @property
    def given(self) -> tuple[str, str, WorkloadTemplate]:
        """The workloads' apiVersion and kind, and their template."""
        return next((*kind, each) for field, kind in WORKLOADS.items() if (each := getattr(self, field)))


class Subset(Part):
    name: str = Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")
    node_selector_term: dict[str, tuple[Json, ...]] = {}
    tolerations: tuple[Json, ...] = ()
    replicas: Amount | None = None
    min_replicas: Amount | None = None
    max_replicas: Amount | None = None
    patch: Json = {}
    """A strategic merge patch for the pod template."""


class Adaptive(Part):
    reschedule_critical_seconds: Count = 30
    """How long a pod may be unschedulable before its subset is passed over."""
    unschedulable_duration: Count = 300
    """For how long it is passed over."""


class ScheduleStrategy(Part):
    type: Literal["Fixed", "Adaptive"] = "Fixed"
    adaptive: Adaptive = Adaptive()


class SubsetTopology(Part):
    subsets: tuple[Subset, ...] = Field(min_length=1)
    schedule_strategy: ScheduleStrategy = ScheduleStrategy()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({each.name for each in self.subsets}) < len(self.subsets):
            raise ValueError("two subsets have the same name")
        return self


class ManualUpdate(Part):
    partitions: dict[str, Count] = {}
    """How many of a subset's pods keep the old template."""


class UpdateStrategy(Part):
    type: Literal["Manual"] = "Manual"
    manual_update: ManualUpdate = ManualUpdate()


class UnitedSpec(Part):
    replicas: Count = 1
    selector: LabelSelector
    template: Template
    topology: SubsetTopology
    update_strategy: UpdateStrategy = UpdateStrategy()
    revision_history_limit: Count = 10
    """For each subset's workload."""


class SubsetStatus(Model):
    name: str
    replicas: int = 0
    ready_replicas: int = 0
    partition: int = 0
    unschedulable_until: Time | None = None


class UnitedStatus(Model):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    label_selector: str = ""
    subset_replicas: dict[str, int] = {}
    subset_statuses: tuple[SubsetStatus, ...] = ()
    conditions: tuple[Condition, ...] = ()

    def with_condition(self, name: str, holds: bool, reason: str, message: str, now: float) -> Self:
        condition = Condition.of(name, holds, reason, clipped(message, 2000), round(now))
        conditions = sorted(with_condition(self.conditions, condition), key=lambda each: each.type)
        return self.replace(conditions=tuple(conditions))


class UnitedDeployment(HubObject):
    """Keeps one workload for each subset of nodes, and allocates replicas among them."""

    plural = "uniteddeployments"
    short_names = ("ud",)
    namespaced = True
    columns = (
        Column(name="Desired", json_path=".spec.replicas", type="integer"),
        Column(name="Current", json_path=".status.replicas", type="integer"),
        Column(name="Updated", json_path=".status.updatedReplicas", type="integer"),
        Column(name="Ready", json_path=".status.readyReplicas", type="integer"),
        AGE,
    )

    api_version: str = f"apps.kruise.io/{VERSIONS[0]}"
    kind: str = "UnitedDeployment"
    spec: UnitedSpec
    status: UnitedStatus = UnitedStatus()

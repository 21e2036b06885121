"""The interface that a kind of job implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from jobkinds.completion import CompletionRules, Counts
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.inputs import NO_INPUTS, InputRef, Inputs, InputType, Lookup, MissingInput, as_input
from jobkinds.limits import JOB, check_size
from jobkinds.shapes import dig, optional_int

STALE = "Stale"


class State(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"

    @property
    def terminal(self) -> bool:
        return self in (State.SUCCEEDED, State.FAILED)


@dataclass(frozen=True, slots=True)
class Outcome:
    """A job's state as its operator reports it. Failed may mean an eviction, so it isn't our verdict."""

    state: State
    message: str = ""
    expired: bool = False
    """The job failed by passing its own deadline."""
    cleans_up: bool = False
    """The operator deletes a failed job's surviving pods, so their absence proves nothing."""
    hides_crash: bool = False
    """The operator may also delete the pod that crashed, or fail before it has created any."""
    pods_left: int | None = None
    """How many more pods must succeed, where the job says. It runs no more than that at once."""
    blames_pod: bool = False
    """The operator has seen a pod fail, or be taken away."""
    blamed_pod: str = ""
    """The pod whose end failed the job, if the operator names it."""
    out_of_restarts: bool = False
    """The job failed because its containers had restarted too often."""
    restart_limit: int | None = None
    deadline_seconds: int | None = None
    """At either of these the operator deletes the pods, and may say why only long afterwards."""
    succeeds_early: bool = False
    """It may do the same once some pods have succeeded."""
    stopping_pods: bool = False
    """The result is certain, but the job isn't over until its last pods have stopped."""
    counts: Counts | None = None
    """For a job that ends by counting its pods."""
    initializing: bool = False
    """The operator has yet to start the work, whatever pods run."""
    restarts: int | None = None
    """Set once the operator has begun the whole job anew, to the restarts that count against its limit."""
    tidies_from: float | None = None
    """When it ended, by the member's clock, if its operator deletes no pod until it has said so."""

    @property
    def is_over(self) -> bool:
        return self.state.terminal and not self.stopping_pods


@dataclass(frozen=True, slots=True)
class LivePod:
    """A pod of the job that has neither ended nor been lost with its node."""

    name: str
    role: str
    terminating: bool = False


@dataclass(frozen=True, slots=True, order=True)
class Reference:
    """An object that must exist where the job runs: in its namespace, or cluster-wide for the classes."""

    kind: str
    name: str
    optional: bool = False
    pull_secret: bool = False


@dataclass(frozen=True, slots=True)
class RoleStamp:
    """The labels and placement that one role's pods get on a member."""

    labels: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[Json, ...] = ()
    node_terms: tuple[Json, ...] = ()
    """Node selector terms, of which one must hold as well as the role's own required affinity."""
    preferred_nodes: tuple[str, ...] = ()
    """Where the plan put pods that can't be pinned. Left alone, a scheduler spreads them over whole nodes."""


@dataclass(frozen=True, slots=True)
class Stamp:
    """The labels, variables and gate that mark a member's copy and its pods as one attempt of ours."""

    labels: Mapping[str, str]
    """For the copy and for every pod."""
    env: Mapping[str, str]
    gate: str | None = None
    roles: Mapping[str, RoleStamp] = field(default_factory=dict)
    awaits_progress: bool = False
    """The copy is created suspended, so that it can be told first what earlier attempts have finished."""
    restarts: int = 0
    """How many of the job's own restarts the earlier attempts have used up."""


class MemberObjects(NamedTuple):
    """What one attempt is on a member."""

    copy: Json
    companions: tuple[Json, ...] = ()
    """The objects of its own that the copy names. They are created first, and go when the job leaves."""


class JobKind(ABC):
    """The adapter for one kind of job in one API version. No other code knows one kind from another."""

    group: str
    version: str
    kind: str
    scales = False
    """Some of its jobs have a role with a `full_count`, so we must be able to patch their copies."""
    plural: str
    short_names: tuple[str, ...] = ()
    suspend_path: tuple[str, ...]
    ttl_path: tuple[str, ...] = ()
    """The field that says how long a finished job stays, unless the hub itself applies it."""
    index_label: str
    """The label by which the operator numbers a role's pods."""
    job_name_label: str | None = None
    """The label by which the operator names a pod's job. The hub refuses any pod that has it."""
    main_role: str | None = None
    """The role whose log is shown when the job has no leader."""
    output_role: str | None = None
    """The role whose log is shown even if the job has a leader."""
    restart_label: str | None = None
    """The label by which the operator tells a pod how often the whole job has restarted."""
    pod_creator: str | None = None
    """The role whose pods create the others through the member's API, and so need a Role there."""
    built_in = False
    """Kubernetes runs this kind itself, so it has no CRD, and needs `spec.managedBy` to stay off the hub."""
    once_distributed = False
    """An earlier release had no such kind, so its policies may have placed one as an ordinary object."""
    declared = False
    """An admin has declared it, and it has no code of its own."""
    qualified = False
    """Another group has a kind of the same name, so this one's `name` includes its group."""
    revision = ""
    """A change of it counts as an edit of each job of the kind."""
    input_types: tuple[InputType, ...] = ()
    """The types of all the objects that `inputs` can name. The controller watches them on the hub."""
    companion_types: tuple[InputType, ...] = ()
    """The types of the companions in `member_objects`."""
    pod_owner_types: tuple[InputType, ...] = ()
    """What its operator makes to own the pods, unless that is a kind of job."""
    namesake_kind: str | None = None
    """The job kind of which its operator makes an object with the job's own name."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @property
    def name(self) -> str:
        """What tells it from every other kind: in Dispatches' names, on the command line and in listings."""
        return f"{self.kind}.{self.group}" if self.qualified else self.kind

    def suspend_patch(self, suspended: bool) -> Json:
        """The merge patch by which its owner suspends or resumes a job."""
        patch: Json = {self.suspend_path[-1]: suspended}
        for key in reversed(self.suspend_path[:-1]):
            patch = {key: patch}
        return patch

    def suspended(self, job: Json) -> bool:
        """Whether the job's owner has suspended it."""
        return dig(bool, job, *self.suspend_path)

    def ttl_seconds(self, job: Json) -> int | None:
        return optional_int(job, *self.ttl_path) if self.ttl_path else None

    def removes_finished_pods(self, job: Json) -> bool:
        """Whether its operator deletes even the leader's pod, and so its log, once the job has succeeded."""
        return False

    def pod_index(self, labels: Mapping[str, str]) -> int | None:
        """The number that tells a pod from the others of its role, where the operator gives one."""
        index = labels.get(self.index_label, "")
        return int(index) if index.isdecimal() and len(index) < 19 else None

    def find_inputs(self, job: Json, lookup: Lookup) -> Inputs:
        """The objects that `inputs` names, for `gang`. Raises InvalidJob if one is missing or too large."""
        inputs = {}
        for path, ref in self.inputs(job).items():
            if (found := lookup(ref, dig(str, job, "metadata", "namespace"))) is None:
                problem = f"there is no {ref.type.kind} {ref.name!r}"
                raise MissingInput(path, problem, "create it on the hub, or give its file beside the job's")
            inputs[path] = as_input(found)
            check_size(inputs[path], JOB, f"{ref.type.kind} {ref.name}")
        return inputs

    @abstractmethod
    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        """The pods that the operator will create. Raises InvalidJob, whatever is wrong with the manifests."""

    @abstractmethod
    def outcome(self, job: Json) -> Outcome:
        """Reads the status that the operator wrote on a member's copy."""

    @abstractmethod
    def references(self, job: Json, gang: Gang) -> frozenset[Reference]:
        """The configuration, claims and classes that the job's pods use."""

    @abstractmethod
    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        """The object to create on a member."""

    @abstractmethod
    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        """The status for the hub's job, given its live attempt's, if any, and our own verdict.

        It ends only when the verdict does, and the hub accepts it after any earlier result of this method.
        """

    # Hooks, whose defaults suit a kind that has ordinary pod templates.

    def member_objects(self, job: Json, stamp: Stamp, inputs: Inputs) -> MemberObjects:
        return MemberObjects(self.member_copy(job, stamp))

    def without_gone_pods(self, status: Json, pods: Sequence[LivePod]) -> Json:
        """A copy's status, with no other pods active than these. An operator's own may lag or be frozen."""
        return status

    def marked_stale(self, status: Json, since: str, message: str) -> Json:
        """A result of `mirror`, saying that it is out of date. The next `mirror` removes that."""
        stale = {"type": STALE, "status": "True", "reason": "MemberSilent", "message": message}
        # It comes first, since `kubectl get` shows the last condition as the job's state.
        return status | {"conditions": [stale | {"lastTransitionTime": since}, *status.get("conditions", ())]}

    def completion_rules(self, job: Json) -> CompletionRules | None:
        """For a job that ends by counting its pods. It takes any manifest, as an edit may spoil one."""
        return None

    def live_edit(self, job: Json, *, resize: bool) -> Json:
        """A merge patch with the fields that a running copy can take over from an edited job."""
        return {}

    def scale_of(self, job: Json) -> int | None:
        """How many pods it asks for in the role that can be scaled, for a kind that `scales`."""
        return None

    def scale_patch(self, size: int) -> Json:
        """A merge patch that sets that number."""
        raise NotImplementedError

    def initial_status(self, counts: Counts) -> Json:
        """The status that makes a new copy of an independent job skip what earlier ones have settled."""
        raise NotImplementedError

    def inputs(self, job: Json) -> Mapping[str, InputRef]:
        """The other objects that `gang` needs, by the field that names each. Raises InvalidJob."""
        return {}

    def ignored_fields(self, job: Json, gang: Gang) -> Iterable[tuple[str, str, str]]:
        """Each field that won't do what its author expects, with the problem and the remedy."""
        return ()

    def drop_generated(self, job: Json) -> None:  # noqa: B027
        """Removes, in place, the fields that the API server derived and would refuse in a new job."""

    def image_holders(self, job: Json) -> Iterable[Json]:
        """The parts of the job, outside its pod templates, that have an `image` for overrides to change."""
        return ()

    def check_security(self, job: Json, level: str | None) -> None:  # noqa: B027
        """Raises InvalidJob for a setting that escapes the job's namespace, or its Pod Security level."""

    def security_template(self, job: Json, podset: PodSet) -> tuple[str, Json]:
        """The field that defines a role's pods, and a template with every privilege that they could get."""
        return "spec.template", podset.template

    def service_accounts(self, job: Json, gang: Gang) -> frozenset[str]:
        """The ServiceAccounts through which the job could use a member's API."""
        named = {podset.template["spec"].get("serviceAccountName") for podset in gang.podsets} - {"default"}
        return frozenset(name.strip() for name in named if name)

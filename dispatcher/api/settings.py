"""What an admin can set for the whole controller, in the file given to `dispatcher run --config`."""

from typing import Annotated

from pydantic import ConfigDict, Field

from dispatcher.api.base import Model
from dispatcher.api.signal import Signal as Signal
from dispatcher.api.usage import Price


class ExecPlugin(Model):
    """A credential plug-in that a member's kubeconfig may run.

    In a pattern, `*` stands for one word of letters, digits, `_`, `.` and `-` that begins with neither of the
    last two. So it matches no flag and no path.
    """

    model_config = ConfigDict(extra="forbid")

    command: str
    """Exactly as the kubeconfig gives it."""
    args: tuple[str, ...] = ()
    """A pattern for each argument."""
    env: dict[str, str] = {}
    """The variables that the kubeconfig may set, each with a pattern for its value."""
    servers: tuple[str, ...] = Field(min_length=1)
    """Patterns for the API servers that may be sent its credential."""


class StreamSettings(Model):
    """Limits on `exec` and `port-forward`. A stream is one command, or one forwarded connection."""

    model_config = ConfigDict(extra="forbid")

    per_namespace: int = Field(64, ge=1)
    """How many streams a namespace may have open."""
    total: int = Field(256, ge=1)
    """Once this many are open, only a namespace with less than an equal share of them gets more."""
    bytes_per_second: int = Field(8 * 2**20, ge=2**16)
    """What all streams together pass, shared equally among namespaces. A 16th in a burst of jobs."""
    idle_seconds: float = Field(1800, gt=0)
    """A stream that passes nothing for this long is ended."""
    confirm_seconds: float = Field(30, ge=1)
    """How often a command proves its right again, and how long a ticket lasts. Three misses end a stream."""


class Settings(Model):
    model_config = ConfigDict(extra="forbid")

    pause_image: str = "registry.k8s.io/pause:3.10"
    """What placeholders run."""
    share_placeholders: bool = True
    """A role's pods on one node may share a placeholder. Turn it off where a pod must fit one NUMA node."""
    device_classes: dict[str, Annotated[str, Field(pattern=r"^[-a-z0-9.]+/[-\w.]+$")]] = {}
    """The resource that a queue is charged for each claimed device, by its DeviceClass or its driver."""
    prices: tuple[Price, ...] = ()
    """What `dispatcher usage` charges for a GPU-hour. A change leaves the cost of past hours as it is."""
    gpu_resources: dict[str, Annotated[float, Field(ge=0, le=1000)]] = {}
    """How many GPUs `dispatcher usage` counts for one unit of a resource, instead of its own guess."""
    signals: tuple[Signal, ...] = ()
    """Warnings and health signals to heed, before the built-in ones."""
    ignored_signals: tuple[str, ...] = ()
    """Keys of built-in signals not to heed. `*` stands for any text."""
    rest_seconds: float = Field(600, ge=0, le=24 * 3600)
    """How long a node where jobs keep failing first gets no work. It doubles each time, and 0 rests none."""
    exec_plugins: tuple[ExecPlugin, ...] = ()
    """The commands that a member's kubeconfig may run for its credentials."""
    streams: StreamSettings = StreamSettings()
    retention_seconds: int | None = Field(None, ge=0)
    """Finished jobs are deleted, with their Dispatches, after this long. Absent means never."""
    hub_requests_per_second: float | None = Field(None, gt=0)
    """The most that we send to the hub's API server. Absent means no limit."""
    reserve_seconds: float = Field(10, gt=0)
    """How long placeholders may take to bind."""
    bind_seconds: float = Field(10, gt=0)
    """How long a gang may stay partly bound under Reserve."""
    check_bind_seconds: float = Field(60, gt=0)
    """The same under Check."""
    stuck_seconds: float = Field(45, gt=0)
    """How long an operator may make no pod, or a kubelet fail to make a container, before the room goes."""
    verdict_seconds: float = Field(60, ge=0)
    """How long a crashed job's other nodes get to show life before it is called Failed."""
    late_signal_seconds: float = Field(300, ge=0, le=24 * 3600)
    """For how long after a crash a fatal signal from one of its nodes clears the job. 0 turns that off."""
    probe_seconds: float = Field(2, gt=0)
    """How often each member's liveness is probed."""
    silence_seconds: float = Field(5, gt=0)
    """A member that answers no probe for this long gets no new work."""
    fence_margin_seconds: float = Field(15, ge=0)
    """How long a member's controllers get to delete a fenced attempt, beside its pods' grace period."""
    lease_seconds: int = Field(15, ge=3)
    """How long a dead leader's standby waits."""

"""A local fleet of real Kubernetes control planes, whose kubelets and operators are simulated or real."""

from dispatcher.sandbox.description import (
    ANNOTATION,
    DEFAULT_MEMBERS,
    HUB,
    Autoscaler,
    Member,
    Node,
    SandboxError,
    ScalingGroup,
    member,
)
from dispatcher.sandbox.fleet import Sandbox

__all__ = [
    "ANNOTATION",
    "DEFAULT_MEMBERS",
    "HUB",
    "Autoscaler",
    "Member",
    "Node",
    "Sandbox",
    "SandboxError",
    "ScalingGroup",
    "member",
]

"""A JobSet's controller in memory, with one Job a role and a `backoffLimit` of 0."""

from dispatcher.api.enums import GangMode
from dispatcher.lifecycle.observe.pods import PodStage
from jobkinds.kind import Outcome, State


def size(role):
    return role.count + (role.inherits.pods if role.inherits else 0)


def sync(member, copy, placement):
    """Makes one move, and returns whether there was one. `placement` is as when the copy was created."""
    pods = {role.role: [p for p in member.gang(copy) if p.role == role.role] for role in placement.roles}
    # A Job's status remembers the pods that it has counted.
    done = member.succeeded.setdefault(copy.uid, {role: set() for role in pods})
    for role, own in pods.items():
        done[role] |= {pod.uid for pod in own if pod.stage is PodStage.SUCCEEDED}
    complete = {role.role for role in placement.roles if len(done[role.role]) >= size(role)}
    if len(complete) == len(pods):
        return member.rewrite(copy, Outcome(State.SUCCEEDED))
    unfinished = [pod for own in pods.values() for pod in own if pod.stage is not PodStage.SUCCEEDED]
    if not member.world.replaces_failed and any(p.stage is PodStage.FAILED or p.leaving for p in unfinished):
        return member.rewrite(copy, Outcome(State.FAILED, blames_pod=True))
    ready = True
    for role in (each for each in placement.roles if complete.issuperset(each.awaits_completion)):
        alive = [pod for pod in pods[role.role] if pod.alive]
        if len(alive) + len(done[role.role]) < size(role) and (ready or not role.follows):
            stage = (
                PodStage.GATED if placement.gated or placement.mode is GangMode.RESERVE else PodStage.UNBOUND
            )
            return member.add_pod(copy.owner, copy.serial, role.role, stage)
        ready &= all(pod.stage is PodStage.RUNNING for pod in alive)
    return False

"""The step for objects on members that carry a job's labels, when that job has no Dispatch.

A hub restored from a backup doesn't know its newest jobs, so an orphan that has run is reported and left
alone. One is removed only if its job is known to be deleted, or if it holds nothing but room.
"""

from collections import OrderedDict
from collections.abc import Callable, Container
from dataclasses import replace

from dispatcher.api.dispatch import Dispatch, DispatchStatus
from dispatcher.api.member import Leftover
from dispatcher.lifecycle.coordinator import Coordinator
from dispatcher.lifecycle.deadlines import Deadlines
from dispatcher.lifecycle.member_sync import actions_for
from dispatcher.lifecycle.observe.pods import PodStage
from dispatcher.lifecycle.observe.snapshot import JobOnMember, JobSnapshot
from dispatcher.lifecycle.reconcile import Reconciliation
from dispatcher.lifecycle.scheduling.accounting import Accounting, admitted_workloads, is_long_finished

# Enough to outlast a deposed leader's last writes.
_DELETIONS_REMEMBERED = 1000


def leftover_of(dispatch: Dispatch, now: float) -> Leftover | None:
    """The record that keeps a job's pods charged, if its Dispatch goes before they do."""
    status = dispatch.status
    if status.placement is None:
        return None
    roles = () if is_long_finished(status, now) else status.placement.roles
    placement = status.placement.replace(roles=tuple(role.replace(tolerations=()) for role in roles))
    return Leftover(owner=dispatch.spec.job.uid, queue=status.queue, placement=placement)


class OrphanSweep:
    """Takes each orphan's steps.

    A Dispatch goes before its pods if a new job needs its name while a member is silent, or if somebody
    removes our finalizer. Its leftover then keeps those pods charged.
    """

    def __init__(self, coordinator: Coordinator, unwanted_on: Callable[[str], Container[str]]) -> None:
        self.leftovers: dict[str, Leftover] = {}
        self._coordinator, self._unwanted_on = coordinator, unwanted_on
        self._deleted: OrderedDict[str, None] = OrderedDict()

    def remember_deletion(self, owner: str) -> None:
        self._deleted[owner] = None
        if len(self._deleted) > _DELETIONS_REMEMBERED:
            self._deleted.popitem(last=False)

    def is_unwanted(self, owner: str, cluster: str, member: JobOnMember) -> bool:
        return owner in self._deleted or owner in self._unwanted_on(cluster) or not _has_run(member)

    def on_dispatch_removed(self, dispatch: Dispatch, now: float) -> None:
        if leftover := leftover_of(dispatch, now):
            self.charge(leftover, now)
        self._coordinator.cache.forget(dispatch.spec.job.uid)

    def charge(self, leftover: Leftover, now: float) -> None:
        """Charges the leftover before any step, so that no cycle finds its quota free."""
        self.leftovers[leftover.owner] = leftover
        self._coordinator.cache.sync(self._accounting(self._snapshot(leftover.owner), Deadlines(now)))

    def forget(self, owner: str) -> None:
        """Drops the leftover of a job that has a Dispatch again."""
        self.leftovers.pop(owner, None)
        self._coordinator.cache.forget(_leftover_key(owner))

    def step(self, owner: str, now: float) -> tuple[JobSnapshot, Reconciliation]:
        """An orphan has no status to store, so its step comes back committed."""
        snapshot, deadlines = self._snapshot(owner), Deadlines(now)
        unwanted = (name for name, each in snapshot.members.items() if self.is_unwanted(owner, name, each))
        actions = {name: actions_for(snapshot, name, deadlines) for name in unwanted}
        accounting = self._accounting(snapshot, deadlines)
        step = Reconciliation(snapshot.status, accounting, actions, deadlines.wake_at)
        return snapshot, self._coordinator.commit(snapshot, step, now)

    def _snapshot(self, owner: str) -> JobSnapshot:
        left = self.leftovers.get(owner)
        status = DispatchStatus(queue=left.queue, placement=left.placement) if left else DispatchStatus()
        members = self._coordinator.members_of(owner, [left.placement.cluster] if left else ())
        return JobSnapshot(owner, "", status, members, deleted=True)

    def _accounting(self, snapshot: JobSnapshot, deadlines: Deadlines) -> Accounting:
        """What the leftover is charged. One that has no more use is dropped."""
        owner, placement = snapshot.owner, snapshot.status.placement
        if placement is None:
            return Accounting(_leftover_key(owner))
        member = snapshot.members[placement.cluster]
        # A MemberCluster that was deleted may be applied again.
        given_up = member.health.removed and deadlines.reached(member.health.since + placement.loss_seconds)
        # Only a copy that we are to delete will give its room back.
        stays = not self.is_unwanted(owner, placement.cluster, member)
        admitted = [
            replace(each, key=f"{owner}/{placement.serial}", out_of_reach=each.out_of_reach or stays)
            for each in admitted_workloads(snapshot, deadlines)
            if each.key == owner and not given_up
        ]
        # A member that was written off may come back with the pods.
        if not admitted and (member.health.connected or given_up):
            del self.leftovers[owner]
        return Accounting(_leftover_key(owner), admitted)


def _leftover_key(owner: str) -> str:
    """Not the job's own key, since a job whose Dispatch was removed by force gets another."""
    return f"{owner}/leftover"


def _has_run(member: JobOnMember) -> bool:
    released = any(pod.stage is not PodStage.GATED and not pod.placeholder for pod in member.pods)
    return member.copy is not None and (released or member.copy.outcome.state.terminal)

"""Seeded runs in which jobs in stages take part."""

from dispatcher.lifecycle.observe.pods import PodStage
from tests.dispatcher.lifecycle.faults import FAULTS, Run
from tests.dispatcher.lifecycle.world import BRANCHED, RIGID, SINGLE, STAGED


class StagedRun(Run):
    first_gangs, gangs = [STAGED, BRANCHED], [STAGED, BRANCHED, RIGID, SINGLE]

    def __init__(self, seed):
        super().__init__(seed)
        self.faults = FAULTS | {Run.worker_finishes_early: 8, StagedRun.stage_ends: 8, Run.scale: 0}

    def stage_ends(self):
        self.fairly(self.pick([0, 60]))
        member, pod = self.pod(running=True)
        for each in member.gang() if pod else ():
            same = (each.owner, each.serial, each.role) == (pod.owner, pod.serial, pod.role)
            if same and each.stage is PodStage.RUNNING and not each.leaving and member.has_kubelet(each):
                member.exit(each)

    def kept_for_later(self):
        """The pods of the stages to come, and those that have succeeded in room which a later stage takes."""
        kept = 0
        for dispatch in self.world.dispatches.values():
            placement = None if dispatch.status.phase.finished else dispatch.status.placement
            mine = (dispatch.spec.job.uid, placement.serial) if placement else None
            alive = [pod.role for pod in self.holding_room() if (pod.owner, pod.serial) == mine]
            roles = filter(placement.keeps_room_for_later, placement.roles) if placement else ()
            kept += sum(role.count - alive.count(role.role) for role in roles)
        return kept

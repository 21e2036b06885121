"""The design's invariants hold under any order of faults, late events and crashes."""

from dataclasses import replace

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from dispatcher.api.member import Contact
from dispatcher.lifecycle.pods import Stage
from dispatcher.lifecycle.signals import NodeHealth, Sign
from dispatcher.lifecycle.situation import Preemption
from dispatcher.planning.plan import GangMode
from jobkinds.kind import State
from tests.dispatcher.lifecycle.world import ELASTIC, MEMBERS, RIGID, SPARK, WATCHES, World

members, watches, picks = st.sampled_from(MEMBERS), st.sampled_from(WATCHES), st.integers(0, 5)


class Chaos(RuleBasedStateMachine):
    @initialize(
        gang=st.sampled_from([RIGID, ELASTIC, SPARK]),
        mode=st.sampled_from(GangMode),
        replaces_failed=st.booleans(),
        slow_to_stop=st.booleans(),
        head_start=st.sampled_from([0, 5, 10, 15, 20, 60, 60]),
        pace=st.sampled_from([0, 1, 3, 15]),
    )
    def start(self, gang, mode, replaces_failed, slow_to_stop, head_start, pace):
        self.world = World(
            gang, mode, replaces_failed=replaces_failed, slow_to_stop=slow_to_stop, max_failovers=1000
        )
        self.excused = set()
        """Placements that may overlap a later one: those on a member that fell silent."""
        self.hit = set()
        """Placements that lost a pod, whose clean exit may be a checkpoint."""
        self.result = self.succeeded = None
        self.troubled, self.pace = False, pace
        self.fairly(head_start)

    def pod(self, name, pick, *, running=False):
        member = self.world.members[name]
        pods = [
            pod
            for pod in member.pods.values()
            if not running or (pod.stage is Stage.RUNNING and not pod.placeholder)
        ]
        pods = [pod for pod in pods if not pod.leaving and member.has_kubelet(pod)]
        return (member, pods[pick % len(pods)]) if pods else (member, None)

    @rule(turns=st.integers(1, 40))
    def fairly(self, turns):
        for _ in range(turns):
            self.world.turn()
            self.holds()

    @rule(stored=st.booleans())
    def step(self, stored):
        self.world.step(stored=stored)

    @rule()
    def write(self):
        self.world.write()

    @precondition(lambda self: self.world.late)
    @rule()
    def late_write(self):
        self.troubled = True
        self.world.write(self.world.late)

    @rule(name=members, moves=st.integers(1, 8))
    def member_moves(self, name, moves):
        for _ in range(moves):
            self.world.move(self.world.members[name])

    @rule(name=members, watch=watches, how=st.sampled_from(["deliver", "repeat", "lose"]))
    def event(self, name, watch, how):
        member = self.world.members[name]
        if how != "lose":
            getattr(self.world, how)(member, watch)
        elif member.standing.connected:
            self.world.relist(member, [watch])

    @rule(deposed=st.booleans())
    def crash(self, deposed):
        # Under Check nothing gates what a deposed leader creates, so it runs until it is swept.
        self.world.crash(deposed=deposed and self.world.mode is GangMode.RESERVE)

    @rule(seconds=st.sampled_from([0.3, 1, 6, 61, 130, 700]))
    def time_passes(self, seconds):
        self.world.now += seconds
        self.troubled |= seconds > 1

    @rule(
        name=members, pick=picks, loss=st.sampled_from([None, Sign("Evicted", "test")]), force=st.booleans()
    )
    def lose_pod(self, name, pick, loss, force):
        member, pod = self.pod(name, pick)
        if pod:
            self.troubled = True
            self.hit.add(pod.serial)
            self.world.delete(member, pod, loss=loss, force=force)

    @rule(name=members, pick=picks, dies=st.booleans())
    def node_trouble(self, name, pick, dies):
        member, pod = self.pod(name, pick, running=True)
        if pod:
            self.troubled, sign = True, Sign("NodeLost" if dies else "SpotReclaim", "test")
            member.put(
                "nodes", pod.node, NodeHealth(down=sign, lost=True) if dies else NodeHealth(warning=sign)
            )

    @rule(name=members, pick=picks, code=st.sampled_from([0, 0, 1]))
    def pod_exits(self, name, pick, code):
        member, pod = self.pod(name, pick, running=True)
        if pod:
            self.troubled |= bool(code)
            self.world.exit(member, pod, code)

    @rule(name=members, contact=st.sampled_from([Contact.CONNECTED, Contact.SILENT, Contact.REFUSED]))
    def contact(self, name, contact):
        self.world.set_contact(self.world.members[name], contact)

    @rule(room=st.lists(members, unique=True))
    def room_changes(self, room):
        self.world.room = room

    @precondition(lambda self: self.world.job)
    @rule(order=st.sampled_from(["suspend", "resume", "move", "edit", "preempt"]))
    def somebody_steers(self, order):
        world = self.world
        changes = {
            "suspend": {"suspended": True},
            "resume": {"suspended": False},
            "move": {"move": (world.status.attempt, None)},
            "edit": {"digest": f"{world.job.digest}+"},
        }
        world.job = replace(world.job, **changes.get(order, {}))
        world.preemption = Preemption("another", "test") if order == "preempt" else None

    @rule(name=members, as_it_is_stopped=st.booleans())
    def job_succeeds(self, name, as_it_is_stopped):
        world, member = self.world, self.world.members[name]
        pods = member.gang(member.job.serial) if member.job else []
        if pods and all(
            pod.stage is Stage.RUNNING and not pod.leaving and member.has_kubelet(pod) for pod in pods
        ):
            if as_it_is_stopped:
                self.somebody_steers("preempt")
                world.step()
            for pod in pods:
                world.exit(member, pod)
            world.move(member)
            if member.job.outcome.state is State.SUCCEEDED and member.job.serial not in self.hit:
                self.succeeded = self.succeeded or member.job

    @invariant()
    def goes_on(self):
        """Without some progress after each rule, few runs would get past the first start."""
        self.holds()
        self.fairly(self.pace)

    def holds(self):
        world, status = self.world, self.world.status
        for name, member in world.members.items():
            if member.standing.contact is Contact.SILENT and world.now - member.standing.since >= 120:
                self.excused |= {serial for serial, each in world.placements.items() if each.cluster == name}
        self.whole_or_nothing()
        self.one_live_attempt()
        self.a_finished_job_never_runs_again()
        assert set(world.created) <= world.placements.keys(), "intent before action"
        assert self.troubled or self.excused or status.failovers == 0, "nothing moves without evidence"

    def whole_or_nothing(self):
        assert self.world.released <= self.world.held

    def one_live_attempt(self):
        live = {
            pod.serial
            for member in self.world.members.values()
            for pod in member.gang()
            if pod.stage is Stage.RUNNING and member.has_kubelet(pod) and pod.serial not in self.excused
        }
        assert len(live) <= 1

    def a_finished_job_never_runs_again(self):
        status = self.world.status
        if self.result:
            assert (status.phase, status.placements) == self.result
        elif status.phase.finished:
            self.result = status.phase, status.placements
        if self.succeeded and self.succeeded.serial not in self.excused:
            assert status.attempt == self.succeeded.attempt

    def teardown(self):
        """Once the faults end, the job runs or has ended. Once it is deleted, nothing of it is left."""
        if not hasattr(self, "world"):
            return
        world = self.world
        world.room, world.job = list(MEMBERS), replace(world.job, suspended=False)
        while world.write(world.late):
            self.troubled = True
        for member in world.members.values():
            world.set_contact(member, Contact.CONNECTED)
        for seconds in (0, 1, 31, 61, 301, 601, 11, 301, 31, 1):
            world.settle()
            self.holds()
            world.now += seconds
        assert world.settle().phase in ("Running", "Succeeded", "Failed")
        world.job = None
        world.settle()
        world.now += 31
        world.settle()
        assert all(site.clean for site in world.sites().values())
        assert not any(member.pods or member.copy for member in world.members.values())


TestChaos = Chaos.TestCase
TestChaos.settings = settings(
    max_examples=80,
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

"""Whether a job could start: within its queues' limits, on real nodes, and clear of others' claims."""

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from jobkinds.resources import Resources
from queues.claims import Claim
from queues.ledger import ONE_JOB, Account, Ledger, supposing
from queues.model import Planner, Reason, Refusal, Request, Spot
from queues.spec import Flavor
from queues.tree import Queue

T = TypeVar("T")
UNAWAITED_KEPT = 1000


@dataclass(frozen=True, slots=True)
class Offer:
    spot: Spot | None
    charge: Resources


@dataclass(frozen=True, slots=True)
class Excess:
    """A limit that a job would pass."""

    level: Queue
    resource: str
    charge: Resources
    claim: Claim | None = None
    """Set when only this claim's part of the quota stops it."""

    @property
    def permanent(self) -> bool:
        return self.charge[self.resource] > self.level.limit[self.resource]


@dataclass(frozen=True, slots=True)
class Blocked:
    excesses: tuple[Excess, ...] = ()
    refusal: Refusal | None = None
    """None if the limits alone stop it, or claims do."""
    claims: tuple[Claim, ...] = ()
    """Without which it would fit."""
    fresh: bool = False
    """The planner was asked about this very job."""

    @property
    def claimed(self) -> list[Claim]:
        """The claims in its way, on nodes or on quota."""
        return [*self.claims, *(excess.claim for excess in self.excesses if excess.claim)]

    def events(self, job: Request) -> list[Hashable]:
        """What could change this answer."""
        events: list[Hashable] = [("quota", excess.level.name) for excess in self.excesses]
        events += [claim.scope for claim in self.claimed]
        return [*events, ("room", job.likeness)] if self.refusal is not None or self.claims else events

    @property
    def personal(self) -> bool:
        return self.fresh and any(map(_is_personal, (self.refusal or {}).values()))

    @property
    def permanent(self) -> bool:
        if self.claims or not all(excess.permanent for excess in self.excesses):
            return False
        return self.refusal is None or (bool(self.refusal) and all(map(is_permanent, self.refusal.values())))


def _is_personal(reasons: Collection[Reason]) -> bool:
    return any(reason.personal for reason in reasons)


def is_permanent(reasons: Collection[Reason]) -> bool:
    return any(reason.permanent for reason in reasons)


@dataclass(eq=False, slots=True)
class Question:
    """Where does a job of this shape fit? The members' refusals stand until their room changes."""

    job: Request
    avoid: tuple[Flavor, ...]
    refusal: Refusal = field(default_factory=dict)


class Room:
    def __init__(self, planner: Planner, ledger: Ledger) -> None:
        self._planner, self._ledger = planner, ledger
        self.members: list[str] = []
        self._questions: dict[tuple[Hashable, tuple[Flavor, ...]], Question] = {}
        self._claimed_away: set[tuple[Question, tuple[Spot, ...]]] = set()

    def reset(self, members: list[str]) -> None:
        self.members = members
        self._questions.clear()
        self._claimed_away.clear()

    def forget(self, job: Request) -> None:
        self._questions = {key: asked for key, asked in self._questions.items() if key[0] != job.likeness}
        self._claimed_away.clear()

    def changed(self, changed: Collection[str], awaited: Container[Hashable]) -> list[Hashable]:
        """Ask these members again about the shapes that are awaited. Returns the events that are news."""
        self._claimed_away.clear()
        members = [member for member in self.members if member in changed]
        news: list[Hashable] = []
        for key, question in list(self._questions.items()):
            old = [question.refusal.pop(member, ()) for member in members]
            if ("room", key[0]) in awaited:
                self._ask(question, members)
                new = [question.refusal.get(member, ()) for member in members]
                if len(question.refusal) < len(self.members) or _codes(new) != _codes(old):
                    news.append(("room", key[0]))
            elif not question.refusal or len(self._questions) > UNAWAITED_KEPT:
                del self._questions[key]
        return news

    def excess(
        self,
        key: str,
        queue: Queue,
        charge: Resources,
        claims: Collection[Claim] = (),
        gone: Collection[Account] = (),
    ) -> Excess | None:
        """The limit that the job would pass. What it holds, it may keep even if the limit has fallen."""
        held = self._ledger.accounts.get(key)
        found = []
        with supposing(gone if any(level.limit for level in queue.path) else ()):
            for level in queue.path:
                holds = held.charge if held and level in held.queue.path else Resources()
                for resource, limit in level.limit.items():
                    if (more := charge[resource] - holds[resource]) > 0:
                        spare = limit - level.usage[resource] - more
                        found.append(self._short(Excess(level, resource, charge), spare, claims, gone))
        return min(filter(None, found), key=lambda each: (not each.permanent, bool(each.claim)), default=None)

    def _short(
        self, excess: Excess, spare: int, claims: Collection[Claim], gone: Collection[Account]
    ) -> Excess | None:
        if spare < 0:
            return excess
        for claim in claims:
            if excess.level in claim.levels:
                spare -= claim.keeps(excess.level, excess.resource, self._ledger, gone)
                if spare < 0:
                    return replace(excess, claim=claim)
        return None

    def offer(
        self,
        job: Request,
        queue: Queue,
        claims: Collection[Claim] = (),
        gone: Collection[Account] = (),
        members: Collection[str] | None = None,
    ) -> Offer | Blocked:
        """What the job could have now, or with some jobs gone."""
        charge = job.requests + ONE_JOB
        if excess := self.excess(job.key, queue, charge, claims, gone):
            return Blocked((excess,))
        if job.shape is None:
            return Offer(None, charge)
        spent: list[Excess] = []
        while True:
            avoid = tuple(queue.flavors[excess.resource] for excess in spent)
            if gone or members is not None:
                spot = self._suppose(job, avoid, claims, gone, self.members if members is None else members)
            else:
                spot = self._look(job, avoid, claims)
            if isinstance(spot, Blocked):
                return replace(spot, excesses=tuple(spent))
            charge = self._ledger.charge(queue, spot.requests, spot)
            excess = self.excess(job.key, queue, charge, claims, gone)
            if excess is None:
                return Offer(spot, charge)
            if excess.resource not in queue.flavors or queue.flavors[excess.resource] in avoid:
                return Blocked((excess,))
            spent.append(excess)

    def unless_it_never_fits(self, job: Request, blocked: Blocked) -> Blocked:
        """A job that no member could ever hold is told so, and not to wait for quota."""
        if job.shape is None or blocked.permanent or blocked.refusal is not None or blocked.claims:
            return blocked
        nodes = self._look(job, (), ())
        return nodes if isinstance(nodes, Blocked) and nodes.permanent else blocked

    def possible_members(self, job: Request) -> list[str]:
        refusal = self._question(job, ()).refusal
        return [member for member in self.members if not is_permanent(refusal.get(member, ()))]

    def _question(self, job: Request, avoid: tuple[Flavor, ...]) -> Question:
        key = job.likeness, avoid
        return self._questions.get(key) or self._questions.setdefault(key, Question(job, avoid))

    def _ask(self, question: Question, members: Collection[str]) -> Spot | Refusal:
        answer = self._planner.fit(question.job, members, avoid=question.avoid)
        if not isinstance(answer, Spot):
            apart = question.job.apart
            question.refusal |= {m: why for m, why in answer.items() if apart or not _is_personal(why)}
        return answer

    def _look(self, job: Request, avoid: tuple[Flavor, ...], claims: Collection[Claim]) -> Spot | Blocked:
        question = self._question(job, avoid)
        if len(question.refusal) == len(self.members):
            return Blocked(refusal=question.refusal)
        question.job = job
        members = [member for member in self.members if member not in question.refusal]
        claims = tuple(claim for claim in claims if claim.spot and claim.spot.member not in question.refusal)
        taken = tuple(claim.spot for claim in claims if claim.spot)
        if (question, taken) in self._claimed_away:
            return Blocked(claims=claims)
        spot = self._ask(question, members)
        if not isinstance(spot, Spot):
            return Blocked(refusal=question.refusal | spot, fresh=True)
        if not any(overlap(spot, other) for other in taken):
            return spot
        answer = self._planner.fit(job, members, taken=taken, avoid=avoid)
        if isinstance(answer, Spot):
            return answer
        if not any(map(_is_personal, answer.values())):
            self._claimed_away.add((question, taken))
        return Blocked(claims=claims)

    def _suppose(
        self,
        job: Request,
        avoid: tuple[Flavor, ...],
        claims: Collection[Claim],
        gone: Collection[Account],
        members: Collection[str],
    ) -> Spot | Blocked:
        taken = [claim.spot for claim in claims if claim.spot]
        answer = self._planner.fit(job, members, gone=[a.tenant for a in gone], taken=taken, avoid=avoid)
        return answer if isinstance(answer, Spot) else Blocked(refusal=answer)


def overlap(one: Spot, other: Spot) -> bool:
    return one.member == other.member and not one.nodes.keys().isdisjoint(other.nodes)


def _codes(refusals: Iterable[tuple[Reason, ...]]) -> set[tuple[str, bool]]:
    return {(reason.code, reason.permanent) for reasons in refusals for reason in reasons}


def shortest_prefix(
    accounts: Sequence[Account], works: Callable[[Sequence[Account]], T | None]
) -> tuple[Sequence[Account], T] | None:
    """The fewest leading jobs whose going is enough. It gallops, since a short prefix is usual and cheap."""
    low, high = -1, 0
    while (result := works(accounts[:high])) is None:
        if high >= len(accounts):
            return None
        low, high = high, min(len(accounts), max(1, high * 4))
    while high - low > 1:
        middle = (low + high) // 2
        if (better := works(accounts[:middle])) is None:
            low = middle
        else:
            high, result = middle, better
    return accounts[:high], result

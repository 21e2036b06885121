"""Asks the planner where jobs fit now, and remembers its refusals until the members' room changes."""

from collections.abc import Collection, Container, Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from queues.answers import Blocked, codes_of, is_permanent, is_personal
from queues.backfill.reservations import Claim
from queues.model import Planner, Refusal, Request, Spot
from queues.quota.spec import Flavor

UNAWAITED_KEPT = 1000


@dataclass(eq=False, slots=True)
class Question:
    """Where does a job of this shape fit? It is also the event for which such jobs wait."""

    job: Request
    avoid: tuple[Flavor, ...]
    refusal: Refusal = field(default_factory=dict)


class Lookout:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self.members: list[str] = []
        self._questions: dict[tuple[Hashable, tuple[Flavor, ...]], Question] = {}
        self._claimed_away: set[tuple[Question, tuple[Spot, ...]]] = set()
        self._typical: set[Hashable] = set()
        """Shapes that were last refused just as their outline was. One question then serves them all."""

    def reset(self, members: list[str]) -> None:
        self.members = members
        self._questions.clear()
        self._claimed_away.clear()
        self._typical.clear()

    def forget(self, job: Request) -> None:
        self._claimed_away.clear()
        self._typical.discard(job.likeness)
        for question in self._questions.values():
            if question.job.likeness in (job.likeness, job.outline and job.outline.likeness):
                question.refusal = {}

    def changed(self, changed: Collection[str], awaited: Container[Hashable]) -> list[Question]:
        """Ask these members again the questions that are awaited. Returns those with news."""
        self._claimed_away.clear()
        members = [member for member in self.members if member in changed]
        news = []
        for key, question in list(self._questions.items()):
            old = [question.refusal.pop(member, ()) for member in members]
            if question in awaited:
                # Its lines then wake and ask for themselves, so the error lands on the job that causes it.
                with suppress(Exception):
                    self._ask(question, members)
                new = [question.refusal.get(member, ()) for member in members]
                if len(question.refusal) < len(self.members) or codes_of(new) != codes_of(old):
                    news.append(question)
            elif not question.refusal or len(self._questions) > UNAWAITED_KEPT:
                del self._questions[key]
        if len(self._typical) > 100 * UNAWAITED_KEPT:
            self._typical.clear()
        return news

    def possible_members(self, job: Request) -> list[str]:
        """Those not known to be unable ever to hold it."""
        stand_in = job.outline if job.outline and job.likeness in self._typical else job
        refusal = self._question(stand_in, ()).refusal
        return [member for member in self.members if not is_permanent(refusal.get(member, ()))]

    def look(self, job: Request, avoid: tuple[Flavor, ...], claims: Collection[Claim]) -> Spot | Blocked:
        outline = None if job.apart else job.outline
        if outline and job.likeness in self._typical:
            rough = self._look(outline, avoid, claims)
            if isinstance(rough, Blocked) and not rough.personal:
                return rough
            self._typical.discard(job.likeness)
        answer = self._look(job, avoid, claims)
        if outline and isinstance(answer, Blocked) and not answer.personal:
            rough = self._look(outline, avoid, claims)
            if isinstance(rough, Blocked) and self._alike(job, outline, avoid) and not rough.personal:
                self._typical.add(job.likeness)
                return rough
        return answer

    def _alike(self, job: Request, outline: Request, avoid: tuple[Flavor, ...]) -> bool:
        mine, rough = self._question(job, avoid).refusal, self._question(outline, avoid).refusal
        return all(codes_of([why]) == codes_of([rough.get(member, ())]) for member, why in mine.items())

    def _question(self, job: Request, avoid: tuple[Flavor, ...]) -> Question:
        key = job.likeness, avoid
        return self._questions.get(key) or self._questions.setdefault(key, Question(job, avoid))

    def _ask(self, question: Question, members: Collection[str]) -> Spot | Refusal:
        answer = self._planner.fit(question.job, members, avoid=question.avoid)
        if not isinstance(answer, Spot):
            apart = question.job.apart
            question.refusal |= {
                member: why for member, why in answer.items() if apart or not is_personal(why)
            }
        return answer

    def _look(self, job: Request, avoid: tuple[Flavor, ...], claims: Collection[Claim]) -> Spot | Blocked:
        question = self._question(job, avoid)
        if len(question.refusal) == len(self.members):
            return Blocked(refusal=question.refusal, event=question)
        question.job = job
        claims = tuple(claim for claim in claims if claim.spot and claim.spot.member not in question.refusal)
        taken = tuple(claim.spot for claim in claims if claim.spot)
        if (question, taken) in self._claimed_away:
            return Blocked(claims=claims, event=question)
        members = [member for member in self.members if member not in question.refusal]
        answer = self._ask(question, members)
        if not isinstance(answer, Spot):
            personal = any(map(is_personal, answer.values()))
            return Blocked(refusal=question.refusal | answer, personal=personal, event=question)
        if any(map(answer.overlaps, taken)):
            answer = self._planner.fit(job, members, taken=taken, avoid=avoid)
        if isinstance(answer, Spot):
            return answer
        personal = any(map(is_personal, answer.values()))
        if not personal:
            self._claimed_away.add((question, taken))
        return Blocked(claims=claims, personal=personal, event=question)

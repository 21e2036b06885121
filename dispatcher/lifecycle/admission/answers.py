"""Members' recent answers to dry runs, by shape.

An acceptance is shared widely, since the real create or the missing pods soon correct a wrong one. Nothing
corrects a wrong refusal, so that is shared only with jobs that would have got it themselves.
"""

import re
from dataclasses import replace
from typing import NamedTuple

from dispatcher.lifecycle.admission.objections import Ground, Objection
from dispatcher.lifecycle.admission.shapes import ANY_NAME, Shape, mentions_swept_field

ACCEPTED_SECONDS = 300
REFUSED_SECONDS = 30
PASSING_SECONDS = 5
SLOW_SECONDS = 2
_SLOW_OUTAGE_SECONDS, _SUSPECT_SECONDS = 30, 600
_MOST_ANSWERS = 10_000
_MENTIONS_NAMES = re.compile(r"\bnam(e|es|ed|ing)\b", re.IGNORECASE)


class Answer(NamedTuple):
    objection: Objection | None
    at: float
    until: float


def is_about_shape(objection: Objection, name: str) -> bool:
    """Whether a lasting objection plainly holds whatever the job's name, arguments and variables."""
    plain = objection.ground in (Ground.INVALID, Ground.NAMESPACE_RULE)
    return plain and name not in objection.words and not mentions_swept_field(objection.words)


def may_be_about_name(objection: Objection) -> bool:
    """A policy that allows only some names would refuse ours too, so no further dry run can tell."""
    return objection.ground is Ground.POLICY and _MENTIONS_NAMES.search(objection.words) is not None


def named(objection: Objection, name: str) -> Objection:
    """What was said of the unnamed copy, as it would be said of this job."""
    return replace(objection, words=objection.words.replace(ANY_NAME, name))


class AnswerCache:
    def __init__(self, size: int = _MOST_ANSWERS) -> None:
        self._size = size
        self._answers: dict[str, Answer] = {}

    def find(self, shape: Shape, now: float, *, since: float, again: bool) -> Answer | None:
        """A lasting refusal must be no older than `since`, and so must an acceptance if it asks `again`."""
        for answer in filter(None, (self._live(key, now) for key in shape)):
            dated = answer.objection.lasting if answer.objection else again
            if answer.at >= since or not dated:
                return answer
        return None

    def last_refusal(self, shape: Shape, now: float) -> Answer | None:
        answers = filter(None, (self._live(key, now) for key in (shape.exact, shape.loose)))
        return next((each for each in answers if each.objection and each.objection.lasting), None)

    def slow_outage(self, shape: Shape, now: float) -> Objection | None:
        """What a webhook lately kept such a job waiting for, if nothing has been accepted since."""
        answer = self._live(_suspicion(shape), now)
        return answer.objection if answer else None

    def has_accepted(self, shape: Shape, now: float, *, since: float) -> bool:
        """Whether it has accepted this very shape, and no mere variant of it."""
        answer = self._live(shape.exact, now)
        return answer is not None and answer.objection is None and answer.at >= since

    def accept(self, shape: Shape, now: float) -> None:
        """Once a member has refused one of a sweep's jobs, it is asked about each."""
        self._drop(shape)
        self._answers.pop(_suspicion(shape), None)
        self._put(shape.exact, answer := Answer(None, now, now + ACCEPTED_SECONDS))
        if not self._live(_dispute(shape), now):
            self._put(shape.loose, answer)

    def postpone(self, shape: Shape, objection: Objection, now: float, took: float) -> None:
        """For an objection that doesn't last. A slow one is kept longer, as each job would wait for it."""
        self._drop(shape)
        if objection.ground is Ground.OUTAGE and took >= SLOW_SECONDS:
            self._put(_suspicion(shape), Answer(objection, now, now + _SUSPECT_SECONDS))
            self.prolong(shape, objection, now)
        else:
            self._put(shape.loose, Answer(objection, now, now + PASSING_SECONDS + 3 * took))

    def prolong(self, shape: Shape, outage: Objection, now: float) -> None:
        """A slow outage goes on. It holds for every shape in the scope that has no answer of its own."""
        self._put(shape.scope, Answer(outage, now, now + _SLOW_OUTAGE_SECONDS))

    def refuse(self, shape: Shape, objection: Objection, now: float, *, loosely: bool) -> None:
        self.forget(shape, now)
        self._put(shape.loose if loosely else shape.exact, Answer(objection, now, now + REFUSED_SECONDS))

    def forget(self, shape: Shape, now: float) -> None:
        """A job of this shape has been refused."""
        self._drop(shape)
        self._put(_dispute(shape), Answer(None, now, now + ACCEPTED_SECONDS))

    def _live(self, key: str, now: float) -> Answer | None:
        answer = self._answers.get(key)
        return answer if answer and now < answer.until else None

    def _drop(self, shape: Shape) -> None:
        for key in (shape.exact, shape.loose):
            self._answers.pop(key, None)

    def _put(self, key: str, answer: Answer) -> None:
        self._answers.pop(key, None)
        self._answers[key] = answer
        if len(self._answers) > self._size:
            del self._answers[next(iter(self._answers))]


def _dispute(shape: Shape) -> str:
    return f"disputed/{shape.loose}"


def _suspicion(shape: Shape) -> str:
    return f"suspect/{shape.scope}"

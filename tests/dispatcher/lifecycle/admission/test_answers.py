import pytest

from dispatcher.lifecycle.admission.answers import (
    ACCEPTED_SECONDS,
    PASSING_SECONDS,
    REFUSED_SECONDS,
    AnswerCache,
    is_about_shape,
    may_be_about_name,
)
from dispatcher.lifecycle.admission.objections import Ground, Objection
from dispatcher.lifecycle.admission.shapes import Shape

FIRST, SECOND, THIRD = (Shape(exact, "sweep", "team") for exact in "123")
NO, DOWN = Objection(Ground.POLICY, "no"), Objection(Ground.OUTAGE, "down")


def said(cache, shape, now, since=0, again=False):
    answer = cache.find(shape, now, since=since, again=again)
    return (answer.objection or "yes") if answer else "ask"


def test_an_acceptance_serves_a_whole_sweep_until_it_expires():
    (cache := AnswerCache()).accept(FIRST, 0)
    assert said(cache, SECOND, ACCEPTED_SECONDS - 1, since=100) == "yes"
    assert said(cache, SECOND, ACCEPTED_SECONDS) == "ask"
    assert said(cache, FIRST, 2, since=1, again=True) == "ask"
    assert [cache.has_accepted(each, 1, since=0) for each in (FIRST, SECOND)] == [True, False]


def test_after_one_refusal_each_job_of_a_sweep_is_asked_about():
    (cache := AnswerCache()).accept(SECOND, 0)
    cache.refuse(FIRST, NO, 1, loosely=False)
    cache.accept(SECOND, 2)
    assert [said(cache, each, 3) for each in (FIRST, SECOND, THIRD)] == [NO, "yes", "ask"]
    cache.forget(SECOND, 4)
    assert said(cache, SECOND, 5) == "ask"


def test_a_refusal_serves_only_the_jobs_that_were_there_when_it_was_given():
    (cache := AnswerCache()).refuse(FIRST, NO, 10, loosely=True)
    assert said(cache, SECOND, 20, since=9) == NO
    assert (said(cache, SECOND, 20, since=11), cache.last_refusal(SECOND, 20).at) == ("ask", 10)
    assert said(cache, SECOND, 10 + REFUSED_SECONDS, since=9) == "ask"


def test_a_slow_webhook_is_waited_for_seldom():
    (cache := AnswerCache()).postpone(FIRST, DOWN, 0, took=0)
    assert [said(cache, SECOND, now, since=now) for now in (1, PASSING_SECONDS)] == [DOWN, "ask"]
    cache.postpone(FIRST, DOWN, 0, took=10)
    unlike, neighbours = Shape("a", "b", "team"), Shape("c", "d", "other team")
    assert [said(cache, each, 29, since=29, again=True) for each in (unlike, neighbours)] == [DOWN, "ask"]
    assert (said(cache, unlike, 60), cache.slow_outage(unlike, 60)) == ("ask", DOWN)
    cache.accept(unlike, 60)
    assert cache.slow_outage(FIRST, 60) is None


def test_the_oldest_answers_make_way():
    cache, shapes = AnswerCache(size=4), [Shape(f"exact-{n}", f"loose-{n}", "team") for n in range(3)]
    for shape in shapes:
        cache.accept(shape, 0)
    assert [said(cache, each, 1) for each in shapes] == ["ask", "yes", "yes"]


@pytest.mark.parametrize(
    ("ground", "words", "of_shape", "of_name"),
    [
        (Ground.INVALID, 'spec.containers[0].volumeMounts[0].name: Not found: "data"', True, False),
        (Ground.NAMESPACE_RULE, "failed quota: q: must specify limits.cpu", True, False),
        (Ground.INVALID, "spec.containers[0].env[0].valueFrom: may not be given with a value", False, False),
        (Ground.INVALID, 'metadata.labels: Invalid value: "train-7"', False, False),
        (Ground.POLICY, "not in this namespace", False, False),
        (Ground.POLICY, "Names begin with the team", False, True),
    ],
)
def test_what_a_refusal_may_be_about(ground, words, of_shape, of_name):
    objection = Objection(ground, words)
    assert (is_about_shape(objection, "train-7"), may_be_about_name(objection)) == (of_shape, of_name)

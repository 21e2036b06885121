import pytest

from dispatcher.lifecycle.admission.shapes import ANY_NAME, shape_of, unnamed
from dispatcher.lifecycle.resolve import ParsedSpec
from jobkinds import kind_of
from jobkinds.inputs import nowhere
from jobkinds.kind import RoleStamp, Stamp
from tests import jobs


def shape(job, uid="1", gate="gate", where="east"):
    stamp = Stamp({"owner": uid}, {"UID": uid}, gate, {"pod": RoleStamp(preferred_nodes=(f"node-{uid}",))})
    job["metadata"].setdefault("namespace", "team")
    return shape_of(ParsedSpec(kind_of(job), job, nowhere), stamp, where)


def batch(name="a", namespace="team", labels=None, **container):
    job = jobs.batch(name)
    job["metadata"]["namespace"] = namespace
    template = job["spec"]["template"]
    template["metadata"]["labels"] = {"app": name, **(labels or {})}
    template["spec"]["containers"][0] |= {"args": ["1"], "env": [{"name": "LR", "value": "1"}], **container}
    return job


@pytest.mark.parametrize("make", [batch, jobs.pytorch, jobs.spark])
def test_a_name_an_attempt_and_its_nodes_are_no_part_of_a_shape(make):
    assert shape(make("one"), "1") == shape(make("two"), "2")


@pytest.mark.parametrize("change", [{"args": ["2", "3"]}, {"env": [{"name": "LR", "value": "2"}]}])
def test_a_sweeps_jobs_are_loosely_alike(change):
    first, second = shape(batch()), shape(batch(**change))
    assert first.loose == second.loose and first.exact != second.exact


def test_all_else_is_another_shape():
    changes = [
        {},
        {"image": "other"},
        {"namespace": "other"},
        {"labels": {"team": "b"}},
        {"env": [{"name": "OTHER", "value": "1"}]},
        {"env": [{"name": "LR", "valeu": "1"}]},
        {"resouces": {}},
    ]
    shapes = [
        *(shape(batch(**each)) for each in changes),
        shape(batch(), gate=None),
        shape(batch(), where="w"),
    ]
    assert len({each.loose for each in shapes}) == len(shapes)


def test_only_labels_follow_the_name():
    job = batch("main")
    template = unnamed(job)["spec"]["template"]
    assert (template["metadata"]["labels"], template["spec"]["containers"][0]["name"]) == (
        {"app": ANY_NAME},
        "main",
    )
    assert job == batch("main")

import pytest

from dispatcher.api.declared import DeclaredKindStatus
from dispatcher.declarations.review import KindProblem, PlacedJob, disturbance, in_use, next_status
from tests.jobkinds.declared.builders import LISTED, PHASE, declared, job_of, role

BAD, DELETING = KindProblem("Invalid", "spec.roles: is bad"), KindProblem("Deleting", "it has jobs")


def conditions(status):
    return {each.type: each.reason for each in status.conditions}


def test_the_last_good_spec_stays_in_force():
    refused = next_status(DeclaredKindStatus(), {"v": 0}, BAD, None, 1)
    assert (refused.in_force, conditions(refused)) == (None, {"Accepted": "Invalid", "Served": "Invalid"})
    served = next_status(refused, {"v": 1}, None, None, 2)
    assert next_status(served, {"v": 1}, None, None, 3) == served
    spoilt = next_status(served, {"v": 2}, BAD, None, 4)
    assert (spoilt.in_force, conditions(spoilt)) == ({"v": 1}, {"Accepted": "Invalid", "Served": "Served"})
    assert conditions(next_status(spoilt, {"v": 2}, BAD, DELETING, 5))["Served"] == "Deleting"


@pytest.mark.parametrize(
    ("edit", "copy_status", "field"),
    [
        ({"shortNames": ["r"], "leaders": ["a"]}, {"phase": "Active"}, None),
        ({"roles": [LISTED | {"path": "spec.other"}]}, {"phase": "Active"}, "spec.roles"),
        ({"suspendPath": "spec.verbose"}, {"phase": "Active"}, "spec.suspendPath"),
        (
            {"status": PHASE | {"running": [], "failed": ["Active"]}},
            {"phase": "Active"},
            "spec.status.failed",
        ),
        (
            {"retries": {"countPath": "status.pods", "limitPath": "spec.retries", "defaultLimit": 9}},
            {"pods": 2},
            "spec.retries",
        ),
        # A rule that was missing may end a job whose pods have ended.
        ({"status": PHASE | {"succeeded": ["Done", "Finished"]}}, None, None),
    ],
)
def test_an_edit_waits_for_the_jobs_that_it_would_disturb(edit, copy_status, field):
    job = job_of(old := declared(), "secret-name", groups=[role(name="a")], verbose=True)
    problem = disturbance(old, declared(**edit), [PlacedJob(job, old.gang(job), copy_status)])
    assert (problem and problem.message.partition(":")[0]) == field
    assert "secret-name" not in str(problem)


def test_a_deleted_declaration_waits_for_jobs_and_then_for_copies():
    assert "its 2 jobs are deleted" in in_use(2, ["east"]).message
    assert "east is known to have no copy" in in_use(0, ["east"]).message
    assert in_use(0, []) is None

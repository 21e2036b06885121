import pytest

from dispatcher.api import names
from dispatcher.api.dispatch import DispatchStatus
from dispatcher.lifecycle import dispatch_object
from dispatcher.lifecycle.resolve import HubJob, check_namespace, labelled_queue
from jobkinds import kind_of
from jobkinds.gang import InvalidJob
from tests.jobs import pytorch


def on_hub(manifest, uid="first", version=1):
    manifest["metadata"] |= {"namespace": "team", "uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"}
    manifest["metadata"]["resourceVersion"] = str(version)
    return HubJob(kind_of(manifest), manifest)


@pytest.mark.parametrize(
    ("own", "inherited", "expected"),
    [
        (None, None, None),
        ("open", None, "open"),
        (None, "theirs", "theirs"),
        ("open", "theirs", "theirs"),
        ("names-us", "theirs", "names-us"),
        (None, "", "default"),
    ],
)
def test_a_namespaces_label_wins_unless_the_jobs_queue_names_that_namespace(own, inherited, expected):
    labels = {} if inherited is None else {names.QUEUE: inherited}

    assert labelled_queue(on_hub(pytorch(queue=own)), labels, {"names-us": ["team"], "open": []}) == expected


@pytest.mark.parametrize("namespace", ["fleet-dispatcher", "kube-system"])
def test_jobs_in_system_namespaces_are_refused(namespace):
    with pytest.raises(InvalidJob, match=r"metadata\.namespace"):
        check_namespace(namespace)


def test_the_digest_is_stable_across_releases_and_ignores_suspension():
    plain, suspended = pytorch(), pytorch()
    suspended["spec"]["runPolicy"] = {"suspend": True}

    assert on_hub(plain).sizing.digest == on_hub(suspended).sizing.digest == "0754cb5170ddb5e588f8b3b3"
    assert on_hub(pytorch(workers=3)).sizing.digest != "0754cb5170ddb5e588f8b3b3"


def test_jobs_made_in_one_second_rank_as_they_arrived():
    first, second = (on_hub(pytorch(), version=version) for version in (999_999, 1_000_001))

    assert first.seniority(DispatchStatus()) < second.seniority(DispatchStatus())
    edited = on_hub(pytorch(), version=2_000_000)
    assert edited.seniority(dispatch_object.new_dispatch(first, 0).status) == first.seniority(
        DispatchStatus()
    )


def test_a_dispatch_follows_a_restored_job_but_not_a_namesake():
    dispatch, later = dispatch_object.new_dispatch(on_hub(pytorch()), 0), on_hub(pytorch(), uid="second")
    restored = dispatch.replace(metadata=dispatch.metadata.replace(owner_references=()))

    assert not dispatch_object.belongs(dispatch, later)
    assert dispatch_object.belongs(restored, later)
    assert dispatch_object.owned_by(restored, later).spec.job.uid == "first"
    assert dispatch_object.belongs(dispatch_object.owned_by(restored, later), later)


def test_a_job_that_has_already_ended_gets_a_finished_dispatch():
    done = pytorch() | {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}

    assert dispatch_object.new_dispatch(on_hub(done), 0).status.phase == "Succeeded"

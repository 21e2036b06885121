import pytest
from tenacity import Retrying

from dispatcher.kube import calls
from dispatcher.kube.errors import ApiError, Invalid
from dispatcher.kube.resource import JOB, NODE, POD

BODY = {"metadata": {"name": "a", "namespace": "n"}}
CREATE, READ = calls.create(POD, BODY, None, False), calls.page(POD, None, None, None)


def test_paths():
    assert POD.path() == "/api/v1/pods"
    assert JOB.path("n", "a", "status") == "/apis/batch/v1/namespaces/n/jobs/a/status"
    assert NODE.path("ignored", "a b?c#") == "/api/v1/nodes/a%20b%3Fc%23"


@pytest.mark.parametrize("name", ["", ".", "..", "a/b"])
def test_a_name_never_addresses_something_else(name):
    with pytest.raises(Invalid):
        POD.path("n", name)


def pauses(call, error, seconds=60):
    """Those that the client would make before giving up on a call that always fails so."""

    def fail():
        raise error

    made = []
    if policy := calls.retry_policy(call, error, seconds, renewable=False):
        with pytest.raises(ApiError):
            Retrying(**policy, sleep=made.append)(fail)
    return made


@pytest.mark.parametrize(
    ("call", "status", "retries"),
    [
        (READ, 0, 3),
        (READ, 503, 3),
        (READ, 401, 0),
        (READ, 404, 0),
        (CREATE, 0, 0),
        (CREATE, 500, 0),
        (CREATE, 429, 9),
        (calls.Call("PATCH", POD.path("n", "a"), None, {}, calls.MERGE_PATCH), 0, 3),
        (calls.Call("PATCH", POD.path("n", "a"), None, [], "application/json-patch+json"), 0, 0),
    ],
)
def test_only_what_is_safe_is_repeated(call, status, retries):
    assert len(pauses(call, ApiError.of(status, "", ""))) == retries


def test_a_dry_run_waits_for_a_failing_webhook_only_once():
    dry_run = calls.create(POD, BODY, dry_run=True, strict=True)
    assert dry_run.target == "/api/v1/namespaces/n/pods?dryRun=All&fieldValidation=Strict"
    assert len(pauses(dry_run, ApiError.of(500, "", "etcdserver: leader changed"))) == 3
    assert not pauses(
        dry_run, ApiError.of(500, "", 'Internal error occurred: failed calling webhook "a.b.c"')
    )


def test_retry_after_is_respected_within_the_timeout():
    throttled = calls.status_error(CREATE, 429, b"<html>", "2")
    assert min(pauses(CREATE, throttled)) >= 2
    assert pauses(CREATE, throttled, seconds=1) == []

"""What `check --offline` says of claims."""

import pytest

from tests import jobs
from tests.commands import dispatcher, saved
from tests.devices import DRIVER, claim_template, claiming, compute_domain, option, resource_claim
from tests.dispatcher.warnings.test_files import checked, warned


@pytest.mark.parametrize(
    ("pod", "others", "expected"),
    [
        (claiming("gpus"), [claim_template("gpus", option())], []),
        (claiming("channel"), [compute_domain("nvlink", "channel")], []),
        (claiming("gpus"), [], ["UnknownClaim ResourceClaimTemplate gpus"]),
        (claiming(shared=["one"]), [], ["UnknownClaim ResourceClaim one"]),
        (claiming(shared=["one"]), [resource_claim("one", option())], ["ObjectStays ResourceClaim one"]),
        *(
            (claiming("gpus"), [claim_template("gpus", each)], ["UnjudgedClaim ResourceClaimTemplate gpus"])
            for each in (option(adminAccess=True), option(1, "device.driver =="))
        ),
    ],
)
def test_warnings(tmp_path, pod, others, expected):
    [entry] = checked(tmp_path, jobs.batch(pod=pod), *others).json
    assert warned(entry) == expected


def test_devices_are_shown_apart_from_requests_and_may_come_from_another_file(tmp_path):
    (tmp_path / "other").mkdir()
    template = claim_template("gpus", [option(2), option("All")])
    job = jobs.batch(gpus=0, pod=claiming("gpus", shared=["one"]))
    files = saved(tmp_path, job), saved(tmp_path / "other", template)

    [entry] = dispatcher("check", "--offline", "-o", "json", *files).json
    options = [{"deviceClass": DRIVER, "count": 2}, {"deviceClass": DRIVER, "count": None}]
    assert entry["podsets"][0]["extended"] == {}
    assert entry["devices"] == [
        {"role": "pod", "claim": "gpus", "shared": False, "requests": [options]},
        {"role": "pod", "claim": "one", "shared": True, "requests": None},
    ]
    assert f"claims 2 of {DRIVER} or else all of {DRIVER}" in dispatcher("check", "--offline", *files).out

import pytest

from jobkinds.claims import claims_of, read_claim, with_claims
from jobkinds.devices import CHANNEL_CLASS
from jobkinds.gang import InvalidJob
from jobkinds.inputs import among
from tests.devices import DRIVER, claim_template, claiming, compute_domain, option, resource_claim
from tests.jobkinds.builders import batch, gang, pytorch, refusal, spark


def read(job, *objects):
    return with_claims(gang(job), among(objects), "ns")


def with_devices(**devices):
    return claim_template("gpus") | {"spec": {"spec": {"devices": devices}}}


@pytest.mark.parametrize(
    "job",
    [
        batch(claiming("gpus")),
        pytorch(claiming("gpus")),
        spark(executor={"template": {"spec": claiming("gpus")}}),
    ],
)
def test_any_kinds_pods_have_their_claims_and_no_more_requests(job):
    claiming_gang, inputs = read(job, claim_template("gpus", option(4)))
    assert [(each.device_class, each.count) for each in claiming_gang.podsets[-1].claims[0].spec.options] == [
        (DRIVER, 4)
    ]
    assert (claiming_gang.requests, list(inputs)) == (gang(job).requests, ["ResourceClaimTemplate gpus"])


def test_a_domain_stands_for_its_template_and_what_is_not_found_stays_unknown():
    job = batch(claiming("channel", "elsewhere", shared=["all"]))
    objects = compute_domain("nvlink", "channel"), claim_template("elsewhere", option(), namespace="other")
    channel, elsewhere, shared = claims_of(read(job, *objects, resource_claim("all", option("All")))[0])
    assert (channel.domain, channel.spec.classes) == ("nvlink", (CHANNEL_CLASS,))
    assert elsewhere.devices is None
    assert (shared.shared, shared.spec.options[0].count) == (True, None)


def test_a_files_claim_equals_the_stored_one_and_differs_by_its_configuration():
    written = with_devices(requests=[{"name": "a", "exactly": {"deviceClassName": DRIVER}}])
    defaults = {"deviceClassName": DRIVER, "count": 1, "allocationMode": "ExactCount", "adminAccess": False}
    stored = {"requests": [{"name": "a", "exactly": defaults}]}
    assert read_claim(written) == read_claim(with_devices(**stored))
    assert read_claim(written) != read_claim(with_devices(**stored, config=[{"opaque": {"driver": DRIVER}}]))


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (claim_template("gpus") | {"spec": {"devices": {}}}, "gpus: spec.spec: is missing"),
        (claim_template("gpus") | {"spec": None}, "must be a mapping"),
        (with_devices(requests=[{"name": "a", "deviceClassName": DRIVER}]), "under `exactly`"),
        (with_devices(requests=[{"name": "a", "exactly": {}}]), "deviceClassName: is missing"),
        (claim_template("gpus", option("2")), "must be a whole number"),
        (claim_template("gpus", option("$GPUS")), "$GPUS was never expanded"),
        (claim_template("gpus", option(10**9)), "at most 128"),
        (claim_template("gpus", option(2, allocationMode="All")), "beside allocationMode All"),
        (claim_template("gpus", option(1, 5)), "must be text"),
        (claim_template("gpus", option(1, " " * 9000)), "more than 8,192 characters"),
        (claim_template("gpus", *[option()] * 33), "at most 32"),
    ],
)
def test_a_bad_template_is_refused_with_its_field(template, words):
    with pytest.raises(InvalidJob) as caught:
        read(batch(claiming("gpus")), template)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "entry", [{"name": "a"}, {"name": "a", "resourceClaimName": "b", "resourceClaimTemplateName": "c"}]
)
def test_a_pods_claim_has_one_source(entry):
    assert "needs either" in str(refusal(batch({"resourceClaims": [entry]})))

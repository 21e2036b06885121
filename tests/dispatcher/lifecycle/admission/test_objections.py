import pytest

from dispatcher.lifecycle.admission.objections import Ground, objection_of

POD = 'pods "a-0" is forbidden: '
POLICY = f"{POD}ValidatingAdmissionPolicy 'p' with binding 'b' denied request: "
UNKNOWN = 'TFJob in version "v1" cannot be handled as a TFJob: strict decoding error: unknown field '
DOWN = 'Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: '


def denied(words, webhook="policy.example.com"):
    return f'admission webhook "{webhook}" denied the request: {words}'


def refusal(status, message, role=None):
    return objection_of(status, message, "kubeflow.org", role).refusal("mine", {"mine", "theirs"})


@pytest.mark.parametrize(
    ("status", "message", "ground"),
    [
        (400, f'{UNKNOWN}"spec.x"', Ground.INVALID),
        (
            422,
            'Pod "a-0" is invalid: spec.containers[0].volumeMounts[0].name: Not found: "d"',
            Ground.INVALID,
        ),
        (422, 'Pod "a" is invalid: spec.hostname: Invalid value: "exceeded quota: "', Ground.INVALID),
        (413, "Request entity too large: limit is 3145728", Ground.INVALID),
        (403, denied("must be at least 1", "validator.tfjob.kubeflow.org"), Ground.OPERATOR),
        (403, f'{POD}violates PodSecurity "baseline:latest": host namespaces', Ground.NAMESPACE_RULE),
        (403, f"{POD}failed quota: q: must specify limits.cpu for: main", Ground.NAMESPACE_RULE),
        (403, f"{POD}[maximum cpu usage per Pod is 1, but limit is 2, minimum", Ground.NAMESPACE_RULE),
        (422, f"{POLICY}no latest tag", Ground.POLICY),
        (401, f"{POLICY}no latest tag", Ground.POLICY),
        (400, denied("\n\nresource Pod/mine/a-0 was blocked"), Ground.POLICY),
        (409, denied("failed calling webhook"), Ground.POLICY),
    ],
)
def test_a_verdict_on_the_job_lasts(status, message, ground):
    objection = objection_of(status, message, "kubeflow.org")
    assert (objection.ground, objection.lasting, objection.is_verdict) == (ground, True, True)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (500, f"{DOWN}connection refused"),
        (500, denied("the database is away")),
        (429, denied("slow down")),
        (500, "conversion webhook for kubeflow.org/v1, Kind=MPIJob failed: EOF"),
        (422, f"{POLICY}failed to configure binding: no params found for policy binding"),
    ],
)
def test_an_outage_is_a_refusal_that_passes(status, message):
    objection = objection_of(status, message)
    assert (objection.lasting, objection.is_verdict) == (False, True)


@pytest.mark.parametrize(
    ("status", "message", "ground"),
    [
        (404, 'namespaces "mine" not found', Ground.NO_NAMESPACE),
        (403, f'{POD}error looking up service account mine/default: "default" not found', Ground.NO_ACCOUNT),
        (403, 'pods is forbidden: User "hub" cannot create resource "pods" in API group ""', Ground.NO_RIGHT),
        (403, f"{POD}exceeded quota: q, requested: pods=1, used: pods=2", Ground.CIRCUMSTANCE),
        (403, f"{POD}status unknown for quota: q, resources: pods", Ground.CIRCUMSTANCE),
        (403, f"{POD}no PriorityClass with name high was found", Ground.CIRCUMSTANCE),
        (403, f"{POD}unable to create new content in namespace mine", Ground.CIRCUMSTANCE),
        (403, f"{POD}unable to validate against any security context constraint", Ground.CIRCUMSTANCE),
        (403, "Forbidden: POST /api/v1/namespaces/mine/pods", Ground.CIRCUMSTANCE),
        (400, 'admission webhook "a.example.com" does not support dry run', Ground.CIRCUMSTANCE),
        (403, denied('its owner: jobs.batch "a" not found'), Ground.CIRCUMSTANCE),
        (403, denied("system:serviceaccount:fleet-dispatcher:hub may not"), Ground.CIRCUMSTANCE),
        (422, f"{POLICY}failed expression: request.userInfo.username == 'operator'", Ground.CIRCUMSTANCE),
        (429, "Too many requests, please try again later.", Ground.UNANSWERED),
        (504, "Timeout: request did not complete within requested timeout", Ground.UNANSWERED),
        (500, "etcdserver: request timed out", Ground.UNANSWERED),
        (409, 'Operation cannot be fulfilled on resourcequotas "q"', Ground.UNANSWERED),
        (0, "https://east did not answer in time", Ground.UNANSWERED),
    ],
)
def test_what_isnt_about_the_job_is_no_verdict(status, message, ground):
    objection = objection_of(status, message)
    assert (objection.ground, objection.is_verdict) == (ground, False)


@pytest.mark.parametrize(
    ("status", "message", "in_its_namespace", "in_ours"),
    [
        (400, f'{UNKNOWN}"spec.x"', True, True),
        (403, denied("no workers", "a.kubeflow.org"), True, True),
        (403, denied('must equal the namespace "fleet-dispatcher"', "a.kubeflow.org"), True, False),
        (403, f'{POD}violates PodSecurity "baseline:latest"', True, False),
        (422, f"{POLICY}name an account", False, False),
    ],
)
def test_a_stand_in_shows_only_what_cant_depend_on_it(status, message, in_its_namespace, in_ours):
    objection = objection_of(status, message, "kubeflow.org")
    assert objection.of_stand_in(same_namespace=True).is_verdict == in_its_namespace
    assert objection.of_stand_in(same_namespace=False).is_verdict == in_ours


def test_a_refusal_says_what_was_refused_and_what_would_help():
    assert refusal(422, 'Pod "a-0" is invalid: spec.x:\n Required', "Worker").message == (
        "its Worker pod was refused: spec.x: Required"
    )
    old = refusal(400, f'{UNKNOWN}"spec.tfReplicaSpecs.Worker.template.spec.schedulingGates"')
    assert old.lasting and "schedulingGates" in old.message and "too old" in old.message
    assert "too old" not in refusal(400, f'{UNKNOWN}"spec.tfReplicaSpecs.Worker.replica"').message
    unjoined = refusal(403, 'jobs.batch "a" is forbidden: User "hub" cannot patch resource "jobs/status"')
    assert not unjoined.lasting and "repeat `dispatcher join`" in unjoined.message


def test_a_refusal_keeps_other_tenants_names_and_a_webhooks_token_to_itself():
    said = refusal(
        403, denied("mine/train clashes with Job/theirs/x, theirs/plan.b and example.com/theirs/i")
    )
    assert said.message.endswith(
        "mine/train clashes with Job/theirs/..., theirs/... and example.com/theirs/..."
    )
    said = refusal(500, f'{DOWN}Post "https://u:hush@hook.example:8443/hush?timeout=10s": EOF')
    assert said.message.endswith('Post "https://hook.example:8443": EOF')
    assert len(refusal(403, denied("a/b" * 100_000)).message) < 1000

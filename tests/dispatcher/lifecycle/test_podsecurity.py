import pytest

from dispatcher.lifecycle import podsecurity
from dispatcher.lifecycle.podsecurity import ENFORCE
from jobkinds import kind_of
from jobkinds.gang import InvalidJob
from tests.jobs import batch, pytorch, spark


def with_conf(conf):
    job = spark()
    job["metadata"]["namespace"], job["spec"]["sparkConf"] = "team", conf
    return job


def probes(job):
    kind = kind_of(job)
    return {
        field: podsecurity.probe_of(pod)
        for field, pod in (kind.security_template(job, podset) for podset in kind.gang(job).podsets)
    }


@pytest.mark.parametrize(
    ("key", "refused_under"),
    [
        ("spark.kubernetes.namespace", [None, "baseline"]),
        (" spark.kubernetes.namespace", [None, "baseline"]),
        ("spark.master", ["baseline"]),
        ("spark.kubernetes.executor.podTemplateFile", ["baseline"]),
        ("spark.kubernetes.driver.podTemplateFile=https://example.com/pod?a", ["baseline"]),
        ("spark.kubernetes.driver.pod.featureSteps", ["baseline"]),
        ("spark.kubernetes.authenticate.driver.oauthTokenFile", ["baseline"]),
        ("spark.kubernetes.file.upload.path", ["baseline"]),
        ("spark.kubernetes.authenticate.driver.serviceAccountName", []),
        ("spark.master.rest.enabled", []),
    ],
)
def test_spark_settings_that_reach_past_the_job(key, refused_under):
    job = with_conf({key: "other"})
    for level in (None, "baseline"):
        if level in refused_under:
            with pytest.raises(InvalidJob, match=key.strip()[:30]):
                kind_of(job).check_security(job, level)
        else:
            kind_of(job).check_security(job, level)


def test_spark_may_name_its_own_namespace():
    job = with_conf({"spark.kubernetes.namespace": "team"})
    assert kind_of(job).check_security(job, "restricted") is None


def test_jobs_that_differ_in_nothing_that_a_level_sees_share_a_probe():
    other = pytorch("other", gpus=1, behaviour={"run-seconds": 1}, pod={"serviceAccountName": "trainer"})
    assert probes(other) == probes(pytorch())
    master, worker = probes(pytorch()).values()
    assert master == worker
    assert probes(pytorch(pod={"hostPID": True})) != probes(pytorch())


def test_a_probe_keeps_fields_that_we_have_never_heard_of():
    (probe,) = probes(batch(pod={"hostSomethingNew": True})).values()
    assert probe["spec"]["hostSomethingNew"] is True


def test_every_way_to_name_a_spark_account_counts():
    job = with_conf({"spark.kubernetes.authenticate.driver.serviceAccountName": "conf"})
    job["spec"]["driver"] |= {"serviceAccount": "typed", "template": {"spec": {"serviceAccount": "old"}}}
    job["spec"]["executor"]["template"] = {"spec": {"serviceAccountName": "template"}}
    kind = kind_of(job)
    assert kind.service_accounts(job, kind.gang(job)) == {
        "conf",
        "typed",
        "old",
        "template",
        "default",
    }


@pytest.mark.parametrize(
    ("there", "account", "code"),
    [
        (None, "spark", None),
        ({}, "spark", "WeakerPodSecurity"),
        ({ENFORCE: "privileged"}, "default", "WeakerPodSecurity"),
        ({ENFORCE: "baseline"}, "spark", None),
        ({ENFORCE: "restricted"}, "default", None),
        ({ENFORCE: "restricted"}, "admin", "ServiceAccountNotShared"),
    ],
)
def test_members_for_a_job_that_can_create_pods(there, account, code):
    withheld = {"default", "admin"}.__contains__
    obstacle = podsecurity.unsafe_on_member("team", "baseline", frozenset([account]), there, withheld)
    assert (obstacle and obstacle.code) == code

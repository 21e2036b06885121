from pathlib import Path

from tests import jobs
from tests.commands import dispatcher, saved
from tests.dispatcher.policies.builders import deployment, propagation

EXAMPLES = Path(__file__).parents[3] / "examples/policies"


def check(folder, *manifests, code=0):
    return dispatcher("check", "--offline", "-o", "json", saved(folder, *manifests), code=code)


def test_offline_it_shows_what_a_policy_selects():
    result = dispatcher("check", "--offline", EXAMPLES / "weighted-service.yaml")
    assert "PropagationPolicy embedder: valid\n  Service default/embedder\n" in result.out
    assert "Deployment default/embedder, ConfigMap default/embedder" in result.out


def test_a_defect_fails_the_check_and_a_list_of_jobs_stays_one(tmp_path):
    broken = propagation(deployment(), priority="high")
    assert check(tmp_path, broken, code=1).json[0]["defects"][0].startswith("spec.priority: must be")
    beside = check(tmp_path, broken, jobs.pytorch(), code=1)
    assert [each["kind"] for each in beside.json] == ["PyTorchJob"] and "spec.priority" in beside.err


def test_a_misnamed_policy_is_not_passed_over(tmp_path):
    policy = propagation(deployment())
    misspelt = check(tmp_path, policy, policy | {"kind": "propagationpolicy"}, code=1)
    assert "did you mean policy.karmada.io/v1alpha1 PropagationPolicy?" in misspelt.err
    older = check(tmp_path, policy | {"apiVersion": "one.alibabacloud.com/v1alpha1"}, code=1)
    assert "did you mean policy.one.alibabacloud.com/v1alpha1 PropagationPolicy?" in older.err

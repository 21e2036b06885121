"""The chart gives a declared kind what `dispatcher install` would."""

import pytest

from dispatcher.setup import declared as setup
from dispatcher.setup.objects import user_roles
from jobkinds import KINDS
from tests.helm import rendered, template
from tests.jobkinds.declared.builders import PADDLE, VOLCANO, declaration, declared


def rights(role):
    return {
        (*rule["apiGroups"], each, verb)
        for rule in role["rules"]
        for each in rule["resources"]
        for verb in rule["verbs"]
    }


def test_it_makes_the_same_objects():
    kinds = VOLCANO, PADDLE, declared()
    manifests = rendered(declaredKinds=["volcano", "paddle", declaration()["spec"]])
    for kind in kinds:
        for wanted in (setup.stand_in_crd(kind), *setup.pods_policy(kind), *setup.controller_grant(kind)):
            found = manifests[wanted["kind"], wanted["metadata"]["name"]]
            assert found | {"metadata": None} == wanted | {"metadata": None}
    with KINDS.declaring(kinds):
        for role in user_roles():
            assert rights(manifests["ClusterRole", role["metadata"]["name"]]) == rights(role)


@pytest.mark.parametrize(
    "entry",
    [
        "kueue",
        declaration("rbac.authorization.k8s.io", "Role", "roles")["spec"],
        declaration("apps")["spec"],
        declaration(plural="*")["spec"],
        declaration("kubeflow.org", "TFJob", "tfjobs")["spec"],
    ],
)
def test_it_gives_no_rights_over_what_cant_be_declared(entry):
    result = template(values={"declaredKinds": [entry]}, check=False)
    assert result.returncode and "declaredKinds" in result.stderr

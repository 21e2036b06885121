import copy
import random

import pytest

from dispatcher.declarations import SHIPPED, candidates, kind_declared_by, shipped_manifest
from dispatcher.setup.objects import own_crds, stand_in_crds
from jobkinds import KINDS
from jobkinds.declared.declaration import InvalidDeclaration
from tests.jobkinds.declared.builders import CONDITIONS, LISTED, PADDLE, PHASE, VOLCANO, declaration

SINGLE = {"form": "Single", "path": "spec.main", "name": "main"}


def refusal(manifest, others=()):
    with pytest.raises(InvalidDeclaration) as caught:
        kind_declared_by(manifest, others)
    return str(caught.value)


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"roles": []}, "spec.roles: is missing or empty"),
        ({"roles": {"path": "spec.a"}}, "spec.roles: must be a list"),
        ({"roles": [LISTED | {"path": ".spec.groups"}]}, "spec.roles[0].path: '.spec.groups' is not valid"),
        ({"roles": [LISTED | {"path": "metadata"}]}, "write a dotted path from spec"),
        ({"roles": [{"form": "List", "pth": "spec.a"}]}, "spec.roles[0].pth: is no field"),
        ({"roles": [LISTED | {"form": "Set"}]}, "spec.roles[0].form: should be 'Single', 'List' or 'Map'"),
        ({"roles": [LISTED | {"defaultReplicas": "1"}]}, "spec.roles[0].defaultReplicas: should be a valid"),
        ({"roles": [LISTED | {"form": "Single"}]}, "spec.roles[0].name: is for the form Single"),
        ({"roles": [SINGLE | {"namePrefix": "a"}]}, "spec.roles[0].namePrefix: is only for the form List"),
        ({"roles": [SINGLE, SINGLE | {"path": "spec.b"}]}, "spec.roles[0].name: repeats a role"),
        ({"roles": [SINGLE, SINGLE | {"name": "b"}]}, "spec.roles[1].templatePath: is another role's too"),
        ({"roles": [SINGLE | {"dependsOn": ["b"]}]}, "spec.roles[0].dependsOn: names a role that isn't"),
        ({"roles": [SINGLE], "leaders": ["b"]}, "spec.leaders: names a role that isn't"),
        ({"suspendPath": "spec.groups"}, "spec.suspendPath: would take a role"),
        ({"omittedPaths": ["spec.groups.*.size"]}, "spec.omittedPaths[0]: would take a role"),
        ({"pods": {"jobNameLabel": "a'b"}}, 'spec.pods.jobNameLabel: "a\'b" is not valid'),
        ({"pods": {"indexLabel": "fleet-dispatcher.dev/role"}}, "spec.pods.indexLabel: is a label of ours"),
        ({"pods": {"defaults": [{"field": "schedulerName"}]}}, "spec.pods.defaults[0]: sets nothing"),
        ({"status": PHASE | CONDITIONS}, "spec.status.phasePath: needs exactly one"),
        ({"status": PHASE | {"succeeded": []}}, "spec.status.succeeded: is missing or empty"),
        ({"status": PHASE | {"failed": ["Done"]}}, "spec.status.failed: has 'Done', as succeeded does"),
        ({"status": PHASE | {"copiedPaths": ["status.phase"]}}, "copiedPaths[0]: overlaps phasePath"),
        ({"status": CONDITIONS | {"messagePath": "status.a"}}, "spec.status.messagePath: is only for a"),
        ({"status": PHASE | {"defaults": {"a": [0] * 101}}}, "spec.status.defaults.a: has 101 items"),
        ({"group": "rbac.authorization.k8s.io"}, "spec.group: belongs to Kubernetes"),
        ({"group": "apps"}, "spec.group: 'apps' is not valid"),
        ({"group": "*"}, "spec.group: '*' is not valid"),
        ({"plural": "*"}, "spec.plural: '*' is not valid"),
        ({"plural": "runs/status"}, "spec.plural: 'runs/status' is not valid"),
        ({"plural": "runs\n"}, "spec.plural: 'runs\\n' is not valid"),
        ({"group": "kubeflow.org", "plural": "tfjobs"}, "spec.plural: tfjobs.kubeflow.org is built in"),
        ({"group": "kubeflow.org", "shortNames": ["tfjob"]}, "spec.shortNames: has a name of TFJob's"),
        ({"group": "kubeflow.org", "kind": "Tfjob"}, "spec.kind: Tfjob is built in"),
    ],
)
def test_a_bad_declaration_is_refused_by_its_field(spec, error):
    assert error in refusal(declaration(**spec))


def test_its_name_is_its_crds():
    assert "use runs.ml.example.com" in refusal(declaration() | {"metadata": {"name": "mine"}})


def test_nothing_that_the_hub_itself_stores_can_be_declared():
    for crd in (*own_crds(), *stand_in_crds()):
        assert refusal(declaration(crd["spec"]["group"], "Other", crd["spec"]["names"]["plural"]))


def test_namesakes_are_told_apart_by_their_group():
    other = declaration("other.example.com", "PaddleJob")
    assert "spec.qualified: paddlejobs.kubeflow.org has the name" in refusal(other, [PADDLE])
    assert "spec.kind: is declared by" in refusal(declaration("kubeflow.org", "PaddleJob"), [PADDLE])
    other["spec"]["qualified"] = True
    with KINDS.declaring([kind_declared_by(other, [PADDLE]), PADDLE, VOLCANO]):
        spelled = {
            "Job": ("job", "jobs", "jobs.batch", "job.v1.batch"),
            "Job.batch.volcano.sh": ("vcjob", "vj", "Job.batch.volcano.sh", "jobs.v1alpha1.batch.volcano.sh"),
            "PaddleJob": ("paddlejob", "paddlejobs.kubeflow.org"),
            "PaddleJob.other.example.com": ("paddlejob.other.example.com", "runs"),
        }
        for name, words in spelled.items():
            assert {KINDS.named(word).name for word in words} == {name}
    assert KINDS.named("vcjob") is None


def test_of_two_namesakes_the_one_in_force_keeps_its_name():
    older, newer = declaration("a.example.com"), declaration("b.example.com")
    newer["status"] = {"inForce": newer["spec"]}
    kept, refused = candidates([older, newer])
    assert (kept.manifest, kept.error) == (newer, None)
    assert not refused.kinds and refused.error.field == "spec.qualified"


def places_in(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.parametrize("name", SHIPPED)
def test_any_damage_is_refused_or_harmless(name):
    dice, whole, refused = random.Random(name), shipped_manifest(name), 0
    for _ in range(400):
        manifest = copy.deepcopy(whole)
        holder, key = dice.choice(list(places_in(manifest)))
        holder[key] = dice.choice([None, 1, -1.5, True, "", "spec", "a b", [], [[]], {}, {1: 2}, "x" * 999])
        try:
            kind_declared_by(manifest)
        except InvalidDeclaration as error:
            refused += error.field.startswith(("spec", "metadata", "apiVersion"))
    assert refused > 250

import pytest

from dispatcher.api.crd import schemaless_crd
from dispatcher.manifests import load_manifests
from jobkinds.declared.declaration import InvalidDeclaration
from jobkinds.declared.definition import check_definition, check_status_is_writable
from tests.jobkinds.builders import DATA, needs_corpus
from tests.jobkinds.declared.builders import LISTED, PHASE, VOLCANO, declared


def fields(**properties):
    return {"type": "object", "properties": properties}


LABELLED = fields(labels={"type": "object"})


def crd(metadata=LABELLED, **spec):
    template = fields(metadata=metadata, spec=fields(containers={"type": "array"}))
    groups = {"type": "array", "items": fields(size={"type": "integer"}, template=template)}
    status = fields(phase={"type": "string", "enum": ["Active", "Done", "Error"]})
    made = schemaless_crd("ml.example.com/v1", "Run", "runs")
    made["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = fields(
        spec=fields(groups=groups), status=status
    )
    return made | {"spec": made["spec"] | spec}


def test_a_crd_that_bears_it_out_or_has_no_schema_passes():
    for each in (crd(), schemaless_crd("ml.example.com/v1", "Run", "runs")):
        check_definition(declared().declaration, each)
        check_status_is_writable(declared().declaration, each)
    del each["spec"]["versions"][0]["subresources"]
    with pytest.raises(InvalidDeclaration, match="no status subresource"):
        check_status_is_writable(declared().declaration, each)


@needs_corpus
def test_volcanos_own_crd_passes():
    check_definition(VOLCANO.declaration, *load_manifests(DATA / "newer-crds" / "batch.volcano.sh_jobs.yaml"))


@pytest.mark.parametrize(
    ("spec", "definition", "error"),
    [
        ({}, crd(scope="Cluster"), "spec.plural: the CRD runs.ml.example.com is cluster-wide"),
        ({"kind": "Walk"}, crd(), "spec.kind: the CRD runs.ml.example.com calls it Run"),
        ({"version": "v2"}, crd(), "spec.version: the CRD runs.ml.example.com doesn't serve it"),
        ({"roles": [LISTED | {"path": "spec.secretName"}]}, crd(), "spec.roles[0].path"),
        ({"roles": [LISTED | {"form": "Map"}]}, crd(), "has no object at spec.groups"),
        ({"roles": [LISTED | {"templatePath": "pod"}]}, crd(), "spec.roles[0].templatePath"),
        ({}, crd({"type": "object"}), "has no object at spec.groups.*.template.metadata.labels"),
        ({"roles": [LISTED | {"replicasPath": "replicas"}]}, crd(), "spec.roles[0].replicasPath"),
        ({"suspendPath": "spec.suspend"}, crd(), "spec.suspendPath"),
        ({"status": PHASE | {"phasePath": "status.state"}}, crd(), "spec.status.phasePath"),
        ({"status": PHASE | {"pending": ["Queued"]}}, crd(), "spec.status.pending"),
    ],
)
def test_what_is_not_such_a_job_is_refused(spec, definition, error):
    with pytest.raises(InvalidDeclaration) as caught:
        check_definition(declared(**spec).declaration, definition)
    assert error in str(caught.value)

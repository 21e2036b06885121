import os

import pytest
import yaml

from dispatcher.api.crd import schemaless_crd
from dispatcher.sandbox import Sandbox, SandboxError
from dispatcher.sandbox.description import OPERATORS
from dispatcher.sandbox.operator_settings import CRDS_SETTING, find_crds, find_operators, operator_setting

TRAINING = "DISPATCHER_SANDBOX_TRAINING_OPERATOR"


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    for setting in (CRDS_SETTING, *map(operator_setting, OPERATORS)):
        monkeypatch.delenv(setting, raising=False)


def crd(kind, version="v1"):
    return yaml.safe_dump(schemaless_crd(f"kubeflow.org/{version}", kind, f"{kind.lower()}s"))


def refusal(tmp_path):
    with pytest.raises(SandboxError) as error:
        Sandbox.start(tmp_path / "fleet")
    assert not (tmp_path / "fleet").exists()
    return str(error.value)


def test_a_setting_names_a_binary_and_an_empty_one_none(tmp_path, monkeypatch):
    (tmp_path / "operator").touch(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(TRAINING, "operator")
    monkeypatch.setenv("DISPATCHER_SANDBOX_SPARK_OPERATOR", "")

    assert find_operators() == {"training": tmp_path.resolve() / "operator"}


@pytest.mark.parametrize(
    ("name", "problem"),
    [("absent", "doesn't exist"), ("text", "isn't an executable"), (".", "isn't an executable")],
)
def test_what_is_no_binary_is_refused_before_anything_starts(name, problem, tmp_path, monkeypatch):
    (tmp_path / "text").touch(0o644)
    monkeypatch.setenv(TRAINING, str(tmp_path / name))

    assert f"{TRAINING} names {tmp_path / name}, which {problem}" in refusal(tmp_path)


def test_without_user_namespaces_the_simulated_operator_is_suggested(tmp_path, monkeypatch):
    (tmp_path / "operator").touch(0o755)
    monkeypatch.setenv(TRAINING, str(tmp_path / "operator"))
    monkeypatch.setenv("PATH", str(tmp_path))

    said = refusal(tmp_path)
    assert "real operators need Linux user namespaces" in said and f"Unset {TRAINING}" in said


def test_the_first_folder_that_has_a_crd_gives_it(tmp_path, monkeypatch):
    files = {
        "a/all.yaml": f"---\n{crd('TFJob')}---\napiVersion: v1\nkind: ConfigMap\n",
        "b/tf.yml": crd("TFJob"),
        "b/mpi.YAML": crd("MPIJob"),
        "b/notes.txt": "{",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv(CRDS_SETTING, os.pathsep.join(str(tmp_path / name) for name in "ab"))

    expected = {"tfjobs.kubeflow.org": "a/all.yaml", "mpijobs.kubeflow.org": "b/mpi.YAML"}
    assert find_crds() == {name: tmp_path / file for name, file in expected.items()}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "is not a folder"),
        (crd("JAXJob"), "has no CRD of PyTorchJob"),
        ("name: {{ .Values.name }}: [", "crd.yaml, line 1"),
        ("apiVersion: v1\nkind: CustomResourceDefinition", "has no CRD of PyTorchJob"),
        (crd("MPIJob", "v2beta1"), "doesn't serve v1"),
    ],
    ids=["absent", "other-kinds", "template", "nameless", "other-version"],
)
def test_a_bad_folder_of_crds_is_refused_before_anything_starts(text, problem, tmp_path, monkeypatch):
    if text:
        (tmp_path / "crds").mkdir()
        (tmp_path / "crds/crd.yaml").write_text(text)
    monkeypatch.setenv(CRDS_SETTING, str(tmp_path / "crds"))

    assert problem in refusal(tmp_path)

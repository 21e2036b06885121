"""The rules of the source tree that the import contracts can't state."""

import ast
from collections import defaultdict

import pytest

from tools.generated import ROOT

PACKAGES = ("dispatcher", "jobkinds", "queues")


@pytest.fixture(scope="module")
def modules():
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert paths
    return {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in paths}


def test_a_class_name_means_one_thing(modules):
    defined_in = defaultdict(list)
    for path, module in modules.items():
        for node in module.body:
            if isinstance(node, ast.ClassDef):
                defined_in[node.name.lstrip("_")].append(path)

    assert {name: paths for name, paths in defined_in.items() if len(paths) > 1} == {}


def test_every_module_says_what_it_is(modules):
    assert [path for path, module in modules.items() if not ast.get_docstring(module)] == []


def test_every_folder_of_tests_mirrors_a_folder_of_the_project():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("*.py")}

    # The upgrade tests are about whole releases, and the conformance tests about others' operators too.
    unmatched = {str(folder) for folder in folders if not (ROOT / folder).is_dir()}
    assert unmatched == {"upgrade", "dispatcher/sandbox/conformance"}

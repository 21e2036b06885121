import tomllib
from pathlib import Path

import pytest

from dispatcher.planning.members.planner import plan
from dispatcher.planning.plugins import ENTRY_POINTS, Plugin, guarded, load_plugins
from tests.dispatcher.planning.builders import cluster, demand, node, role

EXAMPLE = Path(__file__).parents[3] / "examples" / "plugin"


def priced(name, price):
    return cluster(node("n"), name=name, labels={"example.com/gpu-hour-price": price})


def test_the_example_is_found_by_its_entry_point_beside_broken_ones(tmp_path, monkeypatch, caplog):
    entries = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"][ENTRY_POINTS]
    entries |= {"absent": "no_such_module:PLUGIN", "wrong": "math:pi"}
    installed = tmp_path / "example-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: example\nVersion: 1\n")
    lines = [f"[{ENTRY_POINTS}]", *(f"{name} = {target}" for name, target in entries.items())]
    (installed / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)

    plugins = load_plugins()
    assert [plugin.name for plugin in plugins] == ["gpu-price"]
    assert len(caplog.records) == 2
    fleet = [priced("a", "4.10"), priced("b", "2.50")]
    assert plan(demand(role(), plugins=plugins), fleet, 0).cluster == "b"
    thrifty = demand(role(), plugins=plugins, labels={"example.com/max-gpu-hour-price": "2"})
    assert plan(thrifty, fleet, 0).obstacles[1].message == "a GPU-hour costs 2.5, and the job allows 2"


@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda *_: "yes", lambda *_: float("nan")])
def test_a_failing_plug_in_has_no_opinion_and_is_logged_once(fault, caplog):
    job = demand(role(), plugins=(guarded(Plugin("broken", filter=fault, score=fault)),))
    assert plan(job, [priced("a", "1"), priced("b", "1")], 0).cluster == "a"
    assert len(caplog.records) == 1

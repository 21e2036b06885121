"""Every generated file, by its path in the checkout."""

import json
from pathlib import Path

import yaml

from jobkinds.gang import Json
from tools import chart, declared_kinds
from tools.dashboard import dashboard
from tools.reference import reference
from tools.values import values_schema

ROOT = Path(__file__).parent.parent
CHART = "charts/fleet-dispatcher"


def files() -> dict[str, str]:
    return {
        **{f"{CHART}/{name}": _yaml(manifests) for name, manifests in chart.manifests().items()},
        f"{CHART}/generated/dashboard.json": json.dumps(dashboard(), indent=1) + "\n",
        f"{CHART}/generated/declared.json": json.dumps(declared_kinds.blanks(chart.KEEP), indent=1) + "\n",
        f"{CHART}/values.schema.json": json.dumps(values_schema(), indent=1) + "\n",
        "docs/reference.md": reference(),
    }


def _yaml(manifests: list[Json]) -> str:
    unshared = json.loads(json.dumps(manifests))  # Or what two fields share would be written as an alias.
    text = yaml.safe_dump_all(unshared, sort_keys=False, default_flow_style=None, width=110)
    return f"# Written by `make generated`.\n{text}"

"""docs/reference.md, from the models' own fields and docstrings."""

import json
from collections.abc import Iterable, Iterator

from dispatcher import telemetry
from dispatcher.api import names
from dispatcher.api.base import HubObject, Model
from dispatcher.api.declared import DeclaredKind
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.member import MemberCluster
from dispatcher.api.options import JobOptions, annotation
from dispatcher.api.queue import FleetQueue
from dispatcher.api.settings import Settings
from jobkinds.declared import SUSPEND
from jobkinds.gang import Json

_FIELDS = ("Field", "Type", "Default", "Meaning")
_SPELLINGS = {"fence": "`on-cluster-loss: Fence`; in a queue's defaults, `fence`"}
_MARKS = (
    (names.QUEUE, "label of a job or namespace", "Makes the job ours, and names its queue."),
    (names.CLUSTER, "label of a member", "Its name. Every member has it."),
    (
        names.SHARED,
        "label of a member's claim",
        "`true`: the same storage as its namesakes on other members.",
    ),
    (
        names.SHARED,
        "label of a member's ServiceAccount",
        "`true`: jobs under a Pod Security level may use it.",
    ),
    (
        names.RIGID,
        "annotation of a batch Job",
        "`true`: it needs all its pods at once. `false`: they are [independent](batch-jobs.md).",
    ),
    (SUSPEND, "annotation of a job", "`true` suspends it, if its declared kind has no field for that."),
    (names.USER, "annotation of a job", "[Who submitted it](users.md). The hub admits only your own name."),
    (names.MOVE, "annotation of a job", "`ATTEMPT` or `ATTEMPT/MEMBER`, as `dispatcher move` writes it."),
    (
        names.CONFIRMED_LOST,
        "annotation of a job",
        "`ATTEMPT/MEMBER`, from `confirm-lost` or `leave --force`. It counts once the member is removed.",
    ),
    (names.RESUBMITTED_FROM, "annotation of a job", "The job from which `dispatcher resubmit` made it."),
    (names.FIRST_RUN, "label of a job", "The UID of the first job in a series of resubmissions."),
    (names.LEADER, "label of a controller's pod", "It leads, and gets the streams of [`exec`](exec.md)."),
    (names.HUB, "label on members", "The identity of the hub that made the object."),
    (names.OWNER, "label on members", "The UID of the job that it belongs to."),
    (names.ATTEMPT, "label on members", "The attempt that it belongs to."),
    (names.PLACEHOLDER, "label on members", "The pod only holds room."),
    (names.GATE, "scheduling gate", "The pod waits to be handed its room."),
    (names.FINALIZER, "finalizer", "Keeps a Dispatch until its members are clean."),
)


class _Schema:
    """Turns a model's JSON schema into table rows, and collects the types nested in it."""

    def __init__(self, model: type[Model], nested: dict[str, Json]) -> None:
        self.root = model.model_json_schema(by_alias=True)
        self._definitions, self._nested = self.root.get("$defs", {}), nested

    def resolved(self, node: Json) -> Json:
        return self._definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def rows(self, node: Json, prefix: str = "") -> Iterator[tuple[str, ...]]:
        for name, field in node["properties"].items():
            default = field.get("default")
            shown = (
                f"`{json.dumps(default)}`" if isinstance(default, str | int | float) and default != "" else ""
            )
            shown = "required" if name in node.get("required", ()) else shown
            yield f"`{prefix}{name}`", self._type(field), shown, field.get("description", "")

    def _type(self, node: Json) -> str:
        if choices := node.get("anyOf"):
            return " or ".join(self._type(each) for each in choices if each.get("type") != "null")
        target = self.resolved(node)
        if "enum" in target:
            return ", ".join(f"`{each}`" for each in target["enum"])
        if target is not node:
            if (title := target["title"]) == JobOptions.__name__:
                return "[the annotations](#annotations), in camel case"
            self._nested[title] = {"about": target.get("description", ""), "rows": list(self.rows(target))}
            return f"[{title}](#{title.lower()})"
        if "items" in node:
            return f"list of {self._type(node['items'])}"
        if isinstance(values := node.get("additionalProperties"), dict):
            return f"map of {self._type(values)}"
        return "time" if node.get("format") == "date-time" else str(node.get("type", "quantity"))


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (headings, ("---",) * len(headings), *rows)
    cells = ((" ".join(cell.replace("|", r"\|").split()) for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _hub_object(model: type[HubObject], nested: dict[str, Json]) -> list[str]:
    schema = _Schema(model, nested)
    parts = ((part, schema.resolved(schema.root["properties"][part])) for part in ("spec", "status"))
    rows = [row for part, node in parts for row in schema.rows(node, f"{part}.")]
    scope = "In its job's namespace" if model.namespaced else "Cluster-wide"
    spellings = " or ".join(f"`{each}`" for each in (model.plural, *model.short_names))
    return [
        f"## {model.__name__}",
        f"{model.__doc__} {scope}; to kubectl, {spellings}.",
        _table(_FIELDS, rows),
    ]


def _metrics() -> Iterator[tuple[str, ...]]:
    kinds = {"gauge": telemetry.GAUGES, "counter": telemetry.COUNTERS, "histogram": telemetry.HISTOGRAMS}
    for kind, metrics in kinds.items():
        for name, metric in metrics.items():
            suffix = "_total" if kind == "counter" else ""
            yield f"`{name}{suffix}`", kind, ", ".join(metric.labels.split()), f"{metric.description}."


def reference() -> str:
    nested: dict[str, Json] = {}
    options, settings = _Schema(JobOptions, nested), _Schema(Settings, nested)
    annotations = [
        (_SPELLINGS.get(field) or f"`{annotation(field).partition('/')[2]}`", *row[1:])
        for field, row in zip(JobOptions.model_fields, options.rows(options.root), strict=True)
    ]
    blocks = [
        "# Reference",
        f"`make generated` writes this page from the models. The hub's objects are in `{names.API_VERSION}`.",
        *(
            block
            for model in (FleetQueue, MemberCluster, Dispatch, DeclaredKind)
            for block in _hub_object(model, nested)
        ),
        "## Annotations",
        f"Each begins `{names.GROUP}/`, goes on a job, and overrides its queue's `spec.defaults`. "
        "A list is written as JSON.",
        _table(("Annotation", *_FIELDS[1:]), annotations),
        "## Labels and other marks",
        _table(("Name", "Where", "Meaning"), ((f"`{name}`", *rest) for name, *rest in _MARKS)),
        "## Settings",
        "The YAML file of `dispatcher run --config`, and the chart's value `settings`.",
        _table(_FIELDS, settings.rows(settings.root)),
        "## Metrics",
        f"Each begins `{telemetry.PREFIX}`. See [monitoring](monitoring.md).",
        _table(("Metric", "Type", "Labels", "Meaning"), _metrics()),
        "## Nested types",
    ]
    for title, section in sorted(nested.items()):
        blocks += [f"### {title}", section["about"], _table(_FIELDS, section["rows"])]
    return "\n\n".join(filter(None, blocks)) + "\n"

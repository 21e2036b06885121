"""The schema of the chart's values. Its `settings` are the controller's own model."""

from dispatcher.api.settings import Settings
from dispatcher.setup.user_policy import MAX_EXEMPT
from jobkinds.gang import Json
from jobkinds.limits import MAX_NAME
from tools import declared_kinds

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_WORD = _TEXT | {"minLength": 1}
_COUNT = {"type": "integer", "minimum": 1}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
_ANY = {"type": "object"}


def _fields(**properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def values_schema() -> Json:
    settings = Settings.model_json_schema(by_alias=True, ref_template="#/definitions/{model}")
    definitions = settings.pop("$defs")
    subject = _fields(
        kind={"enum": ["User", "Group", "ServiceAccount"]}, name=_WORD, namespace=_WORD, apiGroup=_TEXT
    )
    subjects = _list(subject | {"required": ["kind", "name"]})
    monitoring = _fields(
        serviceMonitor=_fields(enabled=_FLAG, labels=_TEXTS, interval=_TEXT | {"pattern": "^[0-9]+[smh]$"}),
        prometheusRule=_fields(
            enabled=_FLAG,
            labels=_TEXTS,
            runbookUrl=_WORD,
            queueWaitSeconds=_COUNT,
            failoverSeconds=_COUNT,
            disruptionsInTenMinutes=_COUNT,
        ),
        dashboard=_fields(enabled=_FLAG, labels=_TEXTS),
        otlpEndpoint=_TEXT | {"pattern": "^(https?://.+)?$"},
    )
    pull_policy = {"enum": ["Always", "IfNotPresent", "Never"]}
    values = _fields(
        image=_fields(repository=_WORD, tag=_TEXT, pullPolicy=pull_policy, pullSecrets=_list(_WORD)),
        replicas=_COUNT | {"minimum": 0},
        settings=settings,
        distribution=_fields(enabled=_FLAG),
        streams=_fields(enabled=_FLAG),
        skipCrds=_list(_WORD),
        declaredKinds=declared_kinds.values_schema(),
        viewers=subjects,
        operators=subjects,
        submitters={"type": "object", "additionalProperties": subjects},
        debuggers={"type": "object", "additionalProperties": subjects},
        submitForOthers=_list(_WORD | {"maxLength": MAX_NAME}) | {"maxItems": MAX_EXEMPT},
        monitoring=monitoring,
        serviceAccount=_fields(annotations=_TEXTS),
        resources=_ANY,
        env=_list(_ANY),
        podLabels=_TEXTS,
        podAnnotations=_TEXTS,
        nodeSelector=_TEXTS,
        tolerations=_list(_ANY),
        affinity=_ANY,
        priorityClassName=_TEXT,
        **{"global": _ANY},  # Helm passes it to every subchart.
    )
    return {"$schema": "http://json-schema.org/draft-07/schema#", **values, "definitions": definitions}

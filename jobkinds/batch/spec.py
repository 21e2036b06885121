"""What a batch Job's spec means. It may come from a member, where nothing of ours has checked it."""

from jobkinds.completion import CompletionRules
from jobkinds.copying import OUR_DOMAIN
from jobkinds.gang import Json
from jobkinds.indexes import Indexes
from jobkinds.shapes import dig, invalid, optional_int, shown

RIGID = f"{OUR_DOMAIN}/rigid"
_USUAL_BACKOFF_LIMIT, _NO_BACKOFF_LIMIT = 6, 2**31 - 1


def completion_rules(spec: Json) -> CompletionRules:
    completions = optional_int(spec, "completions")
    if completions is None and optional_int(spec, "parallelism") is None:
        completions = 1
    limit = optional_int(spec, "backoffLimit")
    if limit is None and "backoffLimitPerIndex" not in spec:
        limit = _USUAL_BACKOFF_LIMIT
    rules = dig(list, spec, "successPolicy", "rules")
    return CompletionRules(
        completions,
        indexed=spec.get("completionMode") == "Indexed",
        backoff_limit=None if limit == _NO_BACKOFF_LIMIT else limit,
        max_failed_indexes=optional_int(spec, "maxFailedIndexes"),
        success_rules=tuple(map(_success_rule, rules)),
    )


def _success_rule(rule: Json) -> tuple[Indexes, int]:
    among = Indexes.parse(dig(str, rule, "succeededIndexes")) or ~Indexes()
    return among, dig(int, rule, "succeededCount") or len(among)


def independence(job: Json) -> tuple[bool, str]:
    """Whether the Job's pods can do without each other, and the rule that says so. Raises InvalidJob."""
    spec, rigid = job["spec"], job["metadata"].get("annotations", {}).get(RIGID)
    if rigid is not None:
        if rigid not in ("true", "false"):
            problem = f"{shown(rigid)} is not valid"
            raise invalid(f"metadata.annotations[{RIGID}]", rigid, problem, 'write "true" or "false"')
        return rigid == "false", f'its annotation {RIGID} is "{rigid}"'
    if spec.get("completions", 0) > spec.get("parallelism", 1):
        return True, "it has more completions than parallelism"
    if spec["template"]["spec"].get("subdomain"):
        return False, "its pods have a subdomain, by which they can find each other"
    if "backoffLimitPerIndex" in spec:
        return True, "it has a backoffLimitPerIndex"
    return False, "nothing in its spec shows that its pods are independent"


def disruption_actions(spec: Json) -> set[str]:
    """The actions of the failure policy's rules that name a disruption."""
    return {
        dig(str, rule, "action")
        for rule in dig(list, spec, "podFailurePolicy", "rules")
        for pattern in dig(list, rule, "onPodConditions")
        if dig(str, pattern, "type") == "DisruptionTarget" and dig(str, pattern, "status") in ("", "True")
    }

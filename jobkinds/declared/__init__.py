"""The one adapter for every kind that an admin declares."""

import json
from collections.abc import Iterable, Sequence

from jobkinds import ignored
from jobkinds.copying import OUR_DOMAIN, as_copy, stamp_template
from jobkinds.declared import status as statuses
from jobkinds.declared.declaration import Declaration, DeclaredRetries
from jobkinds.declared.paths import checked_at, joined, matches, put, remove, steps_of, value_at
from jobkinds.declared.roles import FoundRole, awaited_by, dependencies_of, roles_in, template_paths
from jobkinds.gang import Gang, Json, PodSet
from jobkinds.inputs import NO_INPUTS, Inputs
from jobkinds.kind import JobKind, LivePod, Outcome, Reference, Stamp, State
from jobkinds.references import references_of
from jobkinds.shapes import conform, dig, flag, optional_int, short_text, whole
from jobkinds.sizing import assemble, check_name, job_name, podset, read_job
from jobkinds.stages import awaited_roles

SUSPEND = f"{OUR_DOMAIN}/suspend"
"""The annotation that suspends a job whose kind has no field for it."""
_RESTART_POLICIES = ("Always", "OnFailure", "Never")


class DeclaredJobKind(JobKind):
    """Follows a declaration. With `qualified`, its group is part of its name."""

    declared = True

    def __init__(self, declaration: Declaration, *, qualified: bool = False) -> None:
        self.declaration, self.qualified = declaration, qualified or declaration.qualified
        self.group, self.version = declaration.group, declaration.version
        self.kind, self.plural = declaration.kind, declaration.plural
        self.short_names = declaration.short_names
        self.suspend_path = steps_of(declaration.suspend_path) or ("metadata", "annotations", SUSPEND)
        self.ttl_path = steps_of(declaration.ttl_path)
        self.index_label = declaration.pods.index_label or ""
        self.job_name_label = declaration.pods.job_name_label
        unrelated = ("status", "shortNames")
        self.revision = json.dumps({k: v for k, v in declaration.to_json().items() if k not in unrelated})

    def suspended(self, job: Json) -> bool:
        if self.declaration.suspend_path:
            return super().suspended(job)
        return dig(str, job, *self.suspend_path) == "true"

    def suspend_patch(self, suspended: bool) -> Json:
        if self.declaration.suspend_path:
            return super().suspend_patch(suspended)
        return {"metadata": {"annotations": {SUSPEND: "true" if suspended else None}}}

    def gang(self, job: Json, inputs: Inputs = NO_INPUTS) -> Gang:
        declaration, job = self.declaration, read_job(job, {})
        roles = roles_in(declaration, job)
        checked_at(job, declaration.suspend_path, flag)
        for path in (declaration.ttl_path, declaration.restart_limit_path, declaration.min_available_path):
            checked_at(job, path, whole())
        checked_at(job, declaration.retries.limit_path if declaration.retries else None, whole())
        for reference in declaration.references:
            for each in matches(job, reference.path):
                conform(each.holder[each.key], short_text, reference.path)
        indexed = roles if declaration.pods.indexed_names else ()
        suffixes = (f"-{role.name.lower()}-{role.count - 1}" for role in indexed if role.count)
        check_name(job, suffixes, of_service=False)
        awaited = awaited_roles(dependencies_of(roles))
        largest = max(roles, key=lambda role: role.count)
        return assemble(
            job,
            [self._podset(job, role, roles, awaited[role.name]) for role in roles],
            joined(largest.path, largest.rules.replicas_path),
            priority_class=checked_at(job, declaration.priority_class_path, short_text),
            deadline_seconds=checked_at(job, declaration.deadline_path, whole()),
        )

    def references(self, job: Json, gang: Gang) -> frozenset[Reference]:
        named = (
            Reference(reference.kind, dig(str, each.holder, each.key))
            for reference in self.declaration.references
            for each in matches(job, reference.path)
        )
        return references_of(gang, named)

    def member_copy(self, job: Json, stamp: Stamp) -> Json:
        declaration, job = self.declaration, read_job(job, {})
        for role in roles_in(declaration, job):
            stamp_template(role.template, stamp, role.name)
        for path in (declaration.suspend_path, declaration.ttl_path, *declaration.omitted_paths):
            remove(job, path)
        if (retries := declaration.retries) and stamp.restarts:
            put(
                job,
                retries.limit_path,
                max(_retry_limit(retries, job) - stamp.restarts, int(retries.fails_at_limit)),
            )
        return as_copy(self, job, stamp)

    def outcome(self, job: Json) -> Outcome:
        declaration, rules = self.declaration, self.declaration.status
        said = statuses.reported(rules, job)
        failure = f"{said.reason} {said.message}" if said.state is State.FAILED else ""
        past_limit = bool(rules.restart_limit_words and rules.restart_limit_words in failure)
        policy = value_at(job, declaration.pods.clean_policy_path) or declaration.pods.clean_policy
        return Outcome(
            said.state,
            said.message,
            expired=bool(rules.deadline_words and rules.deadline_words in failure),
            cleans_up=policy != "None" or past_limit,
            hides_crash=policy == "All" or past_limit,
            blames_pod=statuses.counts_failed_pods(rules, job),
            out_of_restarts=past_limit,
            restart_limit=optional_int(job, *steps_of(declaration.restart_limit_path) or [""]),
            deadline_seconds=optional_int(job, *steps_of(declaration.deadline_path) or [""]),
            succeeds_early=policy != "None" and not declaration.leaders,
            restarts=_restarts(declaration.retries, job) if declaration.retries else None,
        )

    def mirror(self, job: Json, copy_status: Json | None, verdict: Outcome, now: str) -> Json:
        return statuses.for_the_hub(self.declaration.status, self.kind, job, copy_status, verdict, now)

    def without_gone_pods(self, status: Json, pods: Sequence[LivePod]) -> Json:
        return statuses.with_only(self.declaration.status, status, pods)

    def marked_stale(self, status: Json, since: str, message: str) -> Json:
        return statuses.with_message(self.declaration.status, status, message)

    def ignored_fields(self, job: Json, gang: Gang) -> Iterable[ignored.IgnoredField]:
        declaration = self.declaration
        # A gang scheduler can't count on the pods of a later stage, so it is right to leave those out.
        first = sum(each.count for each in gang.podsets if not (each.follows or each.awaits_completion))
        if (path := declaration.min_available_path) and 0 < dig(int, job, *steps_of(path)) < first:
            problem = f"is ignored in placing the job, which waits for room for all {gang.size} pods"
            yield ignored.IgnoredField(path, problem, "lower the replicas if it should start with fewer")
        if declaration.priority_class_path:
            yield from ignored.group_priority(job, gang, *steps_of(declaration.priority_class_path))
        for path in declaration.omitted_paths:
            if any(matches(job, path)):
                yield ignored.IgnoredField(path, "is left out of the member's copy", "remove it")

    def security_template(self, job: Json, podset: PodSet) -> tuple[str, Json]:
        return template_paths(self.declaration, job)[podset.role], podset.template

    def _podset(self, job: Json, role: FoundRole, roles: list[FoundRole], awaited: tuple[str, ...]) -> PodSet:
        pods, spec = self.declaration.pods, role.template["spec"]
        for default in pods.defaults:
            value = checked_at(job, default.path, short_text) or default.value
            if value and not spec.get(default.field):
                spec[default.field] = value
        if policy := role.restart_policy:
            spec["restartPolicy"] = policy if policy in _RESTART_POLICIES else "Never"
        labels = {pods.job_name_label: job_name(job), pods.role_label: role.name.lower()}
        return podset(
            role.name,
            role.template_path,
            role.count,
            role.template,
            {key: value for key, value in labels.items() if key},
            min_count=role.min_count,
            leader=role.name.lower() in map(str.lower, self.declaration.leaders),
            follows=not set(awaited).issuperset(awaited_by(role, roles)),
            awaits_completion=awaited,
        )


def _retry_limit(retries: DeclaredRetries, job: Json) -> int:
    limit = optional_int(job, *steps_of(retries.limit_path))
    return retries.default_limit if limit is None or (retries.fails_at_limit and not limit) else limit


def _restarts(retries: DeclaredRetries, job: Json) -> int | None:
    """None also for the last count, with which the operator is about to fail the job."""
    count = dig(int, job, *steps_of(retries.count_path))
    return count if 0 < count <= _retry_limit(retries, job) - retries.fails_at_limit else None

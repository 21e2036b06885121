"""Finds a job's roles where its kind's declaration says that they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jobkinds.declared.declaration import Declaration, DeclaredRoles
from jobkinds.declared.paths import checked_at, joined, put, value_at
from jobkinds.gang import InvalidJob, Json
from jobkinds.limits import MAX_ROLES
from jobkinds.podshape import pod_template
from jobkinds.shapes import at_most, check_count, conform, invalid, shown, text, whole
from jobkinds.sizing import role_name


@dataclass(frozen=True)
class FoundRole:
    """One role of one job. Its template is checked, and is the job's own, to be changed in place."""

    rules: DeclaredRoles
    name: str
    path: str
    template: Json
    count: int
    min_count: int
    restart_policy: str | None
    depends_on: tuple[str, ...]

    @property
    def template_path(self) -> str:
        return joined(self.path, self.rules.template_path)


def roles_in(declaration: Declaration, job: Json) -> list[FoundRole]:
    """`job` is a result of `read_job`. Raises InvalidJob."""
    found: dict[str, FoundRole] = {}
    for rules in declaration.roles:
        roles = [_read_role(rules, *each) for each in _entries(rules, job)]
        if not (roles or rules.optional):
            missing = joined(rules.path, rules.template_path) if rules.form == "Single" else rules.path
            raise InvalidJob(missing, "is missing or empty", "add it, or check its spelling and indentation")
        for role in sorted(roles, key=lambda role: rules.names.index(role.name)) if rules.names else roles:
            if found.setdefault(role.name.lower(), role) is not role:
                raise InvalidJob(role.path, f"repeats the role {role.name}", "give each its own name")
        check_count(len(found), MAX_ROLES, rules.path, "roles")
    if not found:
        raise InvalidJob(declaration.roles[0].path, "is missing, and so is every other role", "add one")
    declared = {id(role.template) for role in found.values()}
    for path in _other_pod_specs(job["spec"], "spec", declared):
        problem = f"defines pods that the declaration of {declaration.kind} doesn't cover"
        raise InvalidJob(path, problem, "remove it, or have an admin declare its role")
    return list(found.values())


def template_paths(declaration: Declaration, job: Json) -> dict[str, str]:
    """By role, for a job that has been sized."""
    entries = ((rules, each) for rules in declaration.roles for each in _entries(rules, job))
    return {name: joined(path, rules.template_path) for rules, (name, path, _) in entries}


def _entries(rules: DeclaredRoles, job: Json) -> Iterator[tuple[str, str, Json]]:
    """Each role's name, path and fields."""
    path = rules.path
    if (value := checked_at(job, path, _a_list if rules.form == "List" else _a_mapping)) is None:
        return
    if rules.name:
        if checked_at(value, rules.template_path, _a_mapping, path) is not None:
            yield rules.name, path, value
        return
    check_count(len(value), MAX_ROLES, path, "roles")
    if rules.form == "Map":
        for key, fields in ((key, fields) for key, fields in value.items() if fields is not None):
            yield _role_name(rules, key, at := f"{path}.{key}"), at, _a_mapping(fields, at)
    else:
        for index, fields in enumerate(value):
            at, name_path = f"{path}[{index}]", rules.name_path or "name"
            name = checked_at(fields, name_path, text, at)
            if not (name or rules.name_prefix):
                raise InvalidJob(joined(at, name_path), "is missing", "name the role")
            yield _role_name(rules, name or f"{rules.name_prefix}{index}", joined(at, name_path)), at, fields


def _a_mapping(value: Any, path: str) -> Any:
    """The value itself, where `conform` would copy it."""
    return value if isinstance(value, dict) else conform(value, {}, path)


def _a_list(value: Any, path: str) -> Any:
    return value if isinstance(value, list) else conform(value, [{}], path)


def _role_name(rules: DeclaredRoles, name: str, path: str) -> str:
    if rules.names:
        if known := next((each for each in rules.names if each.lower() == name.lower()), None):
            return known
        raise invalid(path, name, f"there is no role {shown(name)}", f"use {' or '.join(rules.names)}")
    return role_name(name, path)


def _read_role(rules: DeclaredRoles, name: str, path: str, fields: Json) -> FoundRole:
    if (template := checked_at(fields, rules.template_path, pod_template, path)) is None:
        raise InvalidJob(joined(path, rules.template_path), "is missing", "add the role's pod template")
    put(fields, rules.template_path, template)
    containers = [each["name"] for each in template["spec"]["containers"]]
    if rules.container and rules.container not in containers:
        problem = f"has no container named {rules.container!r}, which the operator looks for"
        remedy = f"rename {shown(containers[0])} to {rules.container!r}"
        raise InvalidJob(joined(path, rules.template_path, "spec.containers"), problem, remedy)
    count = checked_at(fields, rules.replicas_path, whole(), path)
    count = rules.default_replicas if count is None else count
    fewest = checked_at(fields, rules.min_replicas_path, whole(most=count), path)
    policy = checked_at(fields, rules.restart_policy_path, text, path) or rules.default_restart_policy
    earlier = checked_at(fields, rules.depends_on_path, at_most(MAX_ROLES, [text]), path) or ()
    return FoundRole(
        rules, name, path, template, count, count if fewest is None else fewest, policy, tuple(earlier)
    )


def awaited_by(role: FoundRole, roles: list[FoundRole]) -> tuple[str, ...]:
    """The roles with pods that the operator waits for before it makes this one's."""
    # A rule for a whole list or map may name one of its own roles, for which the others then wait.
    named = {name.lower() for name in role.rules.depends_on} - {role.name.lower()}
    named |= {name.lower() for name in role.depends_on}
    return tuple(each.name for each in roles if each.name.lower() in named and each.count)


def dependencies_of(roles: list[FoundRole]) -> dict[str, dict[str, bool]]:
    """For `awaited_roles`, earlier roles first. Raises InvalidJob."""
    by_name = {role.name: role for role in roles}
    known = {name.lower() for name in by_name}
    for role in roles:
        if unknown := next((name for name in role.depends_on if name.lower() not in known), None):
            field = joined(role.path, role.rules.depends_on_path)
            raise invalid(field, unknown, f"the job has no role {shown(unknown)}", "correct it")
    graph = {role.name: awaited_by(role, roles) for role in roles}
    try:
        order = [by_name[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        first = by_name[error.args[1][0]]
        problem = f"these roles wait for each other: {', '.join(error.args[1][1:])}"
        raise InvalidJob(joined(first.path, first.rules.depends_on_path), problem, "let one start") from None
    return {
        role.name: dict.fromkeys(graph[role.name], role.rules.depends_until == "Completed") for role in order
    }


def _other_pod_specs(value: Any, path: str, declared: set[int]) -> Iterator[str]:
    """Such pods would pass both the quota and Pod Security unseen."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _other_pod_specs(item, f"{path}[{index}]", declared)
    elif isinstance(value, dict) and id(value) not in declared:
        if isinstance(containers := value_at(value, "spec.containers"), list) and containers:
            yield path
        for key, item in value.items():
            yield from _other_pod_specs(item, f"{path}.{key}", declared)

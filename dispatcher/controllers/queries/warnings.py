"""The warnings of `check`, `submit` and `why` that take the controller's rights, or its view of members."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from dispatcher.api import names
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.kube.errors import ApiError, Forbidden
from dispatcher.kube.resource import SERVICE
from dispatcher.lifecycle.observe.snapshot import ResolvedJob
from dispatcher.lifecycle.scheduling.demands import rules_of
from dispatcher.planning.members.pipeline import matches_affinity
from dispatcher.planning.model.rules import ClusterRules
from dispatcher.planning.plugins import Choice
from dispatcher.planning.snapshot.cluster import Cluster
from dispatcher.query.related import HubRead, reads_for
from dispatcher.warnings.dependencies import of_dependencies
from dispatcher.warnings.manifest import overruled_queue
from dispatcher.warnings.model import JobWarning, listed
from dispatcher.warnings.surroundings import Surroundings, summary
from jobkinds.gang import Json


async def warnings_of(
    context: QueryContext, job: ResolvedJob, in_file: Iterable[Json] = (), cluster: str | None = None
) -> tuple[JobWarning, ...]:
    """`cluster` is the member that the job is on, if any."""
    source, hub = job.source, context.hub
    if job.gang is None:
        return ()

    async def read(each: HubRead) -> list[Json] | None:
        with suppress(ApiError):
            return each.summaries(await hub.api.list(each.resource, source.namespace, fields=each.fields))
        return None

    reads = reads_for(source.kind, source.manifest, job.gang)
    found = dict(zip(reads, await asyncio.gather(*map(read, reads)), strict=True))
    around = Surroundings(
        source.namespace,
        in_file=[summary(each) for each in in_file],
        on_hub=[obj for objects in found.values() for obj in objects or ()],
        read_on_hub=frozenset(each.resource.kind for each, objects in found.items() if objects is not None),
        members=_members(context, job, cluster),
        policies=hub.policies,
        services_unwatched=isinstance(hub.errors.get(SERVICE), Forbidden),
    )
    own = source.labels.get(names.QUEUE)
    overruled = own and own != job.queue == hub.namespace_labels(source.namespace).get(names.QUEUE)
    of_queue = [overruled_queue(own, job.queue, source.namespace)] if own and overruled else []
    return listed(of_queue, of_dependencies(source.kind, source.manifest, job.gang, around))


def _members(context: QueryContext, job: ResolvedJob, cluster: str | None) -> list[Cluster]:
    """Those that answer, of the job's own member or else of all that it could be sent to."""
    fleet, kind = context.fleet.clusters, job.source.kind
    known = [each for _, each in sorted(fleet.items()) if not each.unavailable]
    if cluster:
        return [each for each in known if each.name == cluster]
    policy = context.hub.policies.job_rules(job.source.manifest)
    rules = policy.rules if policy else ClusterRules()
    with suppress(ValueError):
        rules = rules_of(job.options, rules)
    serving = (each for each in known if f"{kind.api_version}/{kind.kind}" in each.kinds)
    return [each for each in serving if not matches_affinity(Choice(rules, fleet, time.time()), each)]

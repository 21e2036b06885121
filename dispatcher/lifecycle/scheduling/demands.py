"""What a job asks of the planner, given what has happened to it so far."""

from dataclasses import replace

from dispatcher.api.dispatch import DispatchStatus
from dispatcher.api.options import JobOptions
from dispatcher.lifecycle.observe.snapshot import ResolvedJob
from dispatcher.lifecycle.resolve import HubJob
from dispatcher.planning.model.demand import Demand
from dispatcher.planning.model.plan import Obstacle
from dispatcher.planning.model.rules import ClusterRules
from dispatcher.planning.model.selectors import ParsedToleration, Selector
from dispatcher.planning.model.tiers import CapacityTier
from jobkinds.resources import Resources


def demand_of(
    owner: str, source: HubJob, job: ResolvedJob, status: DispatchStatus, policy: ClusterRules
) -> Demand:
    assert job.gang
    options, departure, rules = job.options, status.departure, rules_of(job.options, policy)
    barred = {
        each.cluster: Obstacle(each.code, each.message, "it is tried again shortly", each.cluster)
        for each in status.setbacks
        if each.barred
    }
    if departure and departure.patient and status.cluster:
        barred[status.cluster] = Obstacle("Leaving", "the job is leaving it", cluster=status.cluster)
    if departure and departure.to:
        rules = replace(
            rules, names=(departure.to,) if departure.to in (rules.names or (departure.to,)) else ()
        )
    observed = status.observed_requests if status.observed_digest == job.digest else {}
    return Demand(
        key=owner,
        serial=status.placements + 1,
        kind=f"{source.kind.api_version}/{source.kind.kind}",
        namespace=source.namespace,
        name=source.name,
        gang=job.gang,
        labels=source.labels,
        mode=options.gang_mode,
        rules=rules,
        leader_off_spot=options.leader_off_spot,
        together=options.together or None,
        data_cluster=status.data_cluster,
        avoid={each.cluster: each.until for each in status.setbacks if not each.barred},
        barred=barred,
        observed={role: Resources(amounts) for role, amounts in observed.items()},
    )


def rules_of(options: JobOptions, policy: ClusterRules) -> ClusterRules:
    """Both the policy and the job's own wishes must hold. Raises ValueError for a bad selector."""
    if not (options.clusters or options.cluster_tolerations):
        return policy
    tolerations = (ParsedToleration.from_manifest(each.to_json()) for each in options.cluster_tolerations)
    return replace(
        policy,
        selector=policy.selector & Selector.parse(options.clusters),
        tolerations=(*policy.tolerations, *tolerations),
    )


def tiers_of(options: JobOptions) -> tuple[CapacityTier, ...]:
    return tuple(
        CapacityTier(
            tier.name,
            Selector.of(tier.node_selector),
            tuple(ParsedToleration.from_manifest(each.to_json()) for each in tier.tolerations),
            tier.max_pods,
        )
        for tier in options.tiers
    )

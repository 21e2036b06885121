"""The parts of the controller that answers are read from."""

from dataclasses import dataclass

from dispatcher.api.settings import Settings
from dispatcher.controllers.distribution.controller import DistributionController
from dispatcher.controllers.hub import HubCache
from dispatcher.controllers.jobs.orphans import OrphanCollector
from dispatcher.controllers.jobs.resolver import JobResolver
from dispatcher.controllers.log_keeper import LogKeeper
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.controllers.queues.scheduler_loop import SchedulerLoop
from dispatcher.controllers.streams.controller import StreamController
from dispatcher.controllers.usage import UsageKeeper
from dispatcher.query.objects import Refused


@dataclass(frozen=True)
class QueryContext:
    hub: HubCache
    fleet: MemberManager
    resolver: JobResolver
    scheduler_loop: SchedulerLoop
    orphans: OrphanCollector
    settings: Settings
    distribution: DistributionController
    usage: UsageKeeper
    logs: LogKeeper
    streams: StreamController | None

    def member(self, name: str) -> MemberConnection:
        if name not in self.fleet.members:
            raise Refused(f"there is no member {name!r}")
        return self.fleet.members[name]

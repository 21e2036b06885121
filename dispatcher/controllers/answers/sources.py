"""The parts of the controller that answers are read from."""

from dataclasses import dataclass

from dispatcher.api.dispatch import Dispatch
from dispatcher.api.settings import Settings
from dispatcher.controllers.distribution.run import Distribution
from dispatcher.controllers.fleet import Fleet
from dispatcher.controllers.hub import Hub
from dispatcher.controllers.intake import Intake
from dispatcher.controllers.member import Member
from dispatcher.controllers.scheduling import Scheduling
from dispatcher.controllers.strays import Strays
from dispatcher.lifecycle import records
from dispatcher.query.objects import Refused


@dataclass(frozen=True)
class Sources:
    hub: Hub
    fleet: Fleet
    intake: Intake
    scheduling: Scheduling
    strays: Strays
    settings: Settings
    distribution: Distribution

    def member(self, name: str) -> Member:
        if name not in self.fleet.members:
            raise Refused(f"there is no member {name!r}")
        return self.fleet.members[name]

    def dispatch(self, namespace: str, name: str) -> Dispatch | None:
        """Never that of an earlier job of the same name."""
        found, source = self.hub.dispatches.items.get((namespace, name)), self.hub.jobs.get((namespace, name))
        return found if found and (source is None or records.belongs(found, source)) else None

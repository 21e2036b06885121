"""`dispatcher`, with faults of its own: python -m tests.faulty FOLDER ARGUMENTS

Each function below raises while FOLDER has a file of its name. The API servers stay real.
"""

import sys
from pathlib import Path

from dispatcher.cli import main
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.controllers.members.connection import MemberConnection
from dispatcher.controllers.members.manager import MemberManager
from dispatcher.kube.informer import Informer
from dispatcher.kube.resource import POD

FAULTS = {
    "east-probe": (MemberConnection, "refuse_if_duplicate", lambda member: member.name == "east"),
    "east-watch": (
        Informer,
        "_follow",
        lambda cache: (cache._health.cluster, cache.resource) == ("east", POD),
    ),
    "east-handler": (MemberCache, "_record_pod", lambda view: view.cluster.name == "east"),
    "hub-probe": (MemberManager, "_probe_hub", lambda fleet: bool(fleet.members)),
}


def _plant(switch, owner, name, applies):
    sound = getattr(owner, name)

    def faulty(self, *arguments):
        if applies(self) and switch.exists():
            raise RuntimeError(f"planted {switch.name}")
        return sound(self, *arguments)

    setattr(owner, name, faulty)


if __name__ == "__main__":
    for fault, where in FAULTS.items():
        _plant(Path(sys.argv[1]) / fault, *where)
    main(sys.argv[2:])

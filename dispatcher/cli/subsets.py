"""The UnitedDeployment controller by itself."""

from importlib import import_module

from dispatcher.cli.session import Session


def subsets(session: Session) -> None:
    """Run UnitedDeployments on one cluster, with no hub and no OpenKruise. With -n, only that namespace's."""
    # Imported here, since it brings the asyncio client.
    standalone = import_module("dispatcher.controllers.uniteddeployment.main")
    standalone.run(session.kubeconfig, session.context, session.namespace)

"""The process behind `dispatcher subsets`."""

import asyncio
import logging
import signal
from contextlib import suppress
from pathlib import Path

from dispatcher.api import names
from dispatcher.controllers.uniteddeployment.controller import UNITED_CRD, UnitedDeploymentReconciler
from dispatcher.kube.api import Api
from dispatcher.kube.errors import Conflict, Forbidden
from dispatcher.kube.resource import CONFIGMAP, CRD
from dispatcher.policies.crds import united_crd
from dispatcher.policies.overrides.copies import defined_by_us
from dispatcher.telemetry import log_as_json

log = logging.getLogger(__name__)


def run(kubeconfig: str | Path | None, context: str | None, namespace: str | None) -> None:
    """Until it is told to stop. Raises ApiError if it can't start."""
    log_as_json()
    with suppress(asyncio.CancelledError):
        asyncio.run(_main(kubeconfig, context, namespace))


async def _main(kubeconfig: str | Path | None, context: str | None, namespace: str | None) -> None:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with await Api.from_environment(kubeconfig, context) as api:
        await _prepare(api)
        log.info("Running the UnitedDeployments of %s on %s", namespace or "every namespace", api.server)
        # Those that a hub put here are that hub's to run.
        await UnitedDeploymentReconciler(api, f"!{names.HUB}", namespace).run()


async def _prepare(api: Api) -> None:
    if await api.find(CONFIGMAP, names.IDENTITY_CONFIGMAP, names.SYSTEM_NAMESPACE):
        message = f"{api.server} is a hub, which runs no workloads; use a member's kubeconfig"
        raise Conflict(409, "IsAHub", message)
    existing = await api.find(CRD, UNITED_CRD)
    if existing is None:
        await api.apply(CRD, united_crd())
    elif defined_by_us(existing):
        metadata = existing["metadata"]
        kept = {key: metadata[key] for key in ("name", "labels", "resourceVersion") if key in metadata}
        with suppress(Forbidden):  # Only an admin can bring it up to date.
            await api.apply(CRD, united_crd() | {"metadata": kept})
    else:
        message = f"{api.server} has OpenKruise's own {UNITED_CRD}, whose controller would fight this one"
        raise Conflict(409, "RunsOpenKruise", message)

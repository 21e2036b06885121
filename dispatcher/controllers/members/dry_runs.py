"""Asks a member's API server, in dry runs, whether it would take a job's copy and its pods."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dispatcher.api import names
from dispatcher.kube.api import Api
from dispatcher.kube.calls import ADMISSION_SECONDS
from dispatcher.kube.errors import AlreadyExists, ApiError
from dispatcher.kube.resource import POD, Resource
from dispatcher.kube.scheme import DEPENDENCY_RESOURCES, job_resource
from dispatcher.lifecycle.admission.objections import Ground, Objection, objection_of
from dispatcher.lifecycle.resolve import HubJob
from jobkinds.first_pods import FirstPod, first_pods
from jobkinds.gang import Gang, Json


async def try_job(api: Api, source: HubJob, copy: Json, companions: Sequence[Json] = ()) -> Objection | None:
    """The weightiest objection to the copy, a companion or a pod. None if the member has none."""
    try:
        for each in companions:
            with suppress(AlreadyExists):
                await _dry_run(api, DEPENDENCY_RESOURCES[each["kind"]], each)
        admitted = await _dry_run(api, job_resource(source.kind), copy)
    except AlreadyExists:
        return Objection(Ground.CIRCUMSTANCE, "its name is in use")
    except ApiError as error:
        if not misses_companion(error, companions):
            return objection_of(error.status, error.message, source.kind.group)
        admitted = copy | {"metadata": copy["metadata"] | {"uid": source.uid}}
    return await try_pods(api, source, admitted, companions)


def misses_companion(error: ApiError, companions: Sequence[Json]) -> bool:
    """Whether a webhook refused the copy only because it can't see one of these yet."""
    return any(
        f'"{each["metadata"]["name"]}" not found' in error.message.replace("\\", "") for each in companions
    )


async def try_job_anywhere(
    api: Api, source: HubJob, copy: Json, companions: Sequence[Json] = ()
) -> Objection | None:
    """As `try_job`. If the member lacks the job's namespace, ours stands in for it."""
    objection = await try_job(api, source, copy, companions)
    if objection is None or objection.ground is not Ground.NO_NAMESPACE:
        return objection
    ours = {"namespace": names.SYSTEM_NAMESPACE}
    moved, *beside = (each | {"metadata": each["metadata"] | ours} for each in (copy, *companions))
    objection = await try_job(api, source, moved, beside)
    return objection and objection.of_stand_in(same_namespace=False)


async def try_pods(
    api: Api, source: HubJob, admitted: Json, companions: Sequence[Json] = ()
) -> Objection | None:
    """The pods are made from the copy as the member has it, since its webhooks may have changed them."""
    gang = source.sizing.overridden(admitted, companions).gang
    pods = first_pods(source.kind, admitted, gang) if isinstance(gang, Gang) else []
    objections = filter(None, await asyncio.gather(*(_try_pod(api, pod) for pod in pods)))
    return max(objections, key=lambda each: (each.lasting, each.is_verdict, each.doubtful), default=None)


async def _try_pod(api: Api, pod: FirstPod, strict: bool = True) -> Objection | None:
    try:
        await _dry_run(api, POD, pod.manifest, strict)
    except AlreadyExists:
        return None  # The name is looked at last of all.
    except ApiError as error:
        objection = objection_of(error.status, error.message, role=pod.role)
    else:
        return None
    if objection.is_unknown_field and pod.lenient and strict:
        ignored = replace(objection, ground=Ground.IGNORED_FIELD, doubtful=True)
        return await _try_pod(api, pod, strict=False) or ignored
    spec = {key: value for key, value in pod.manifest["spec"].items() if not key.startswith("serviceAccount")}
    if objection.ground is Ground.NO_ACCOUNT and spec != pod.manifest["spec"]:
        # Its account comes later, and nothing else of a pod is looked at until it has one.
        stand_in = pod._replace(manifest=pod.manifest | {"spec": spec}, guessed=True)
        return await _try_pod(api, stand_in, strict)
    if objection.ground is Ground.NO_RIGHT:
        return None
    return objection.of_stand_in(same_namespace=True) if pod.guessed else objection


async def _dry_run(api: Api, resource: Resource, body: Json, strict: bool = True) -> Json:
    return await api.create(resource, body, dry_run=True, strict=strict, timeout=ADMISSION_SECONDS)

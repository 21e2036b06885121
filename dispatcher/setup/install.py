"""Makes a cluster a hub."""

import secrets
from functools import partial

from dispatcher.api.base import Model
from dispatcher.client.hub import HubClient
from dispatcher.errors import DispatcherError
from dispatcher.kube.blocking import BlockingApi
from dispatcher.kube.resource import ADMISSION_POLICY, CONFIGMAP, CRD
from dispatcher.kube.scheme import FLEET_QUEUE
from dispatcher.policies.overrides.copies import defined_by_us
from dispatcher.setup import objects
from dispatcher.setup.admission import admission_policies, unenforced_policies
from dispatcher.setup.applying import apply_all, create_once, wait_for
from jobkinds.gang import Json


class Installation(Model):
    server: str
    hub_id: str
    crds: tuple[str, ...]
    kept_crds: tuple[str, ...]
    """CRDs that somebody else had applied, and that were left as they are."""


def install(hub: HubClient) -> Installation:
    """Applies the hub's objects, and returns once all are usable. Safe to repeat."""
    api = hub.api
    if ADMISSION_POLICY not in api.discover(ADMISSION_POLICY.api_version):
        remedy = "a hub needs Kubernetes 1.32 or later"
        raise DispatcherError(f"{api.server} has no ValidatingAdmissionPolicy; {remedy}")
    stand_ins = objects.stand_in_crds()
    present = (api.find(CRD, _name(each)) for each in stand_ins)
    kept = [_name(crd) for crd in present if crd and not defined_by_us(crd)]
    crds = [each for each in (*objects.own_crds(), *stand_ins) if _name(each) not in kept]

    apply_all(api, [objects.system_namespace(), *crds, *objects.user_roles()])
    create_once(api, CONFIGMAP, objects.identity(secrets.token_hex(6)))
    for each in crds:
        wait_for(partial(_served, api, each["spec"]), f"the hub still doesn't serve {_name(each)}")
    apply_all(api, admission_policies())
    create_once(api, FLEET_QUEUE, objects.default_queue())
    wait_for(
        lambda: not unenforced_policies(api),
        "the hub still doesn't enforce our admission policies; enable its ValidatingAdmissionPolicy plug-in",
    )
    # Only now, since it is a policy that authorises each question.
    apply_all(api, objects.basic_user_rights())
    applied = tuple(map(_name, crds))
    return Installation(server=api.server, hub_id=hub.identity(), crds=applied, kept_crds=tuple(kept))


def _name(manifest: Json) -> str:
    return str(manifest["metadata"]["name"])


def _served(api: BlockingApi, spec: Json) -> bool:
    listed = api.discover(f"{spec['group']}/{spec['versions'][0]['name']}")
    return any(resource.plural == spec["names"]["plural"] for resource in listed)

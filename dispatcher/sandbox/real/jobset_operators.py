"""The real JobSet controller and the real Kubeflow Trainer, with their webhooks."""

import base64
import json
from typing import ClassVar

from dispatcher.kube.errors import Json
from dispatcher.kube.resource import POD, Resource
from dispatcher.sandbox.description import CLUSTER_TRAINING_RUNTIME, OPERATED, TRAINING_RUNTIME
from dispatcher.sandbox.real.operators import RealOperator, webhook

_CONFIGURATIONS = {"mutate": "MutatingWebhookConfiguration", "validate": "ValidatingWebhookConfiguration"}
_JOBSET, _TRAINJOB = OPERATED["JobSet"], OPERATED["TrainJob"]
_OF_A_JOBSET = {"matchExpressions": [{"key": "jobset.sigs.k8s.io/jobset-name", "operator": "Exists"}]}


class _ConfiguredOperator(RealOperator):
    """One that reads a Configuration file, and serves webhooks at controller-runtime's paths."""

    port: ClassVar[int]
    configuration: ClassVar[Json]
    hooks: ClassVar[dict[str, tuple[Resource, ...]]]

    async def start(self) -> None:
        authority = base64.b64encode(self.write_certificate("k8s-webhook-server/serving-certs")).decode()
        quiet = {"health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"}}
        usual = {
            "kind": "Configuration",
            "webhook": {"port": self.port, "host": "127.0.0.1"},
            "leaderElection": {"leaderElect": False},
        }
        (self.tmp / "config.json").write_text(json.dumps(usual | quiet | self.configuration))
        self.run(["--config=/tmp/config.json"])
        await self.until(self.network.endpoint(self.port).accepts)
        server = f"https://127.0.0.1:{await self.network.expose(self.port)}"
        for verb, resources in self.hooks.items():
            hooks = [_hook(server, authority, verb, each) for each in resources]
            await self.register(_CONFIGURATIONS[verb], hooks)


class RealJobSetOperator(_ConfiguredOperator):
    name, port = "jobset", 9445
    configuration: ClassVar[Json] = {
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "internalCertManagement": {"enable": False},
    }
    hooks: ClassVar[dict[str, tuple[Resource, ...]]] = dict.fromkeys(_CONFIGURATIONS, (_JOBSET, POD))


class RealTrainerOperator(_ConfiguredOperator):
    name, port = "trainer", 9446
    configuration: ClassVar[Json] = {
        "apiVersion": "config.trainer.kubeflow.org/v1alpha1",
        "certManagement": {"enable": False},
    }
    # Its one mutating webhook only dates a job's patches, and older releases lack it.
    hooks: ClassVar[dict[str, tuple[Resource, ...]]] = {
        "validate": (_TRAINJOB, TRAINING_RUNTIME, CLUSTER_TRAINING_RUNTIME)
    }


def _hook(server: str, authority: str, verb: str, resource: Resource) -> Json:
    path = "-".join((verb, resource.group.replace(".", "-"), resource.version, resource.kind.lower()))
    name = f"{verb}.{resource.plural}.sandbox.fleet-dispatcher.dev"
    if resource is POD:
        return webhook(name, f"{server}/{path}", authority, POD, "CREATE") | {"objectSelector": _OF_A_JOBSET}
    return webhook(name, f"{server}/{path}", authority, resource, "CREATE", "UPDATE")

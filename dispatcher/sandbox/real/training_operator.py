"""The real Kubeflow training operator (release 1.9), with its validating webhooks."""

import base64

from dispatcher.kube.errors import Json
from dispatcher.kube.resource import NAMESPACE, SECRET, Resource
from dispatcher.sandbox.description import OPERATED
from dispatcher.sandbox.real.operators import RealOperator, webhook

_NAMESPACE, _WEBHOOK_PORT = "kubeflow", 9444


class RealTrainingOperator(RealOperator):
    name = "training"

    async def start(self) -> None:
        # It fills this Secret and waits to see it mounted. We give it our certificate in the mount's place.
        secret = {"name": "training-operator-webhook-cert", "namespace": _NAMESPACE}
        await self.api.create(NAMESPACE, {"metadata": {"name": _NAMESPACE}})
        await self.api.create(SECRET, {"metadata": secret})
        authority = self.write_certificate("k8s-webhook-server/serving-certs")
        flags = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
        flags += [f"--webhook-server-port={_WEBHOOK_PORT}", *(f"--enable-scheme={k}" for k in self.kinds)]
        self.run(flags, {"MY_POD_NAMESPACE": _NAMESPACE, "KUBEFLOW_NAMESPACE": ""})
        # It opens the port once its controllers are set up.
        await self.until(self.network.endpoint(_WEBHOOK_PORT).accepts)
        port = await self.network.expose(_WEBHOOK_PORT)
        hooks = [_webhook(OPERATED[kind], port, authority) for kind in self.kinds if kind != "MPIJob"]
        await self.register("ValidatingWebhookConfiguration", hooks)


def _webhook(resource: Resource, port: int, authority: bytes) -> Json:
    kind = resource.kind.lower()
    url = f"https://127.0.0.1:{port}/validate-kubeflow-org-v1-{kind}"
    bundle = base64.b64encode(authority).decode()
    return webhook(f"{kind}.{resource.group}", url, bundle, resource, "CREATE", "UPDATE")

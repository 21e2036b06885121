"""The real Spark operator (release 2.5): its controller, which runs spark-submit, and its webhooks."""

from pathlib import Path

from dispatcher.kube.errors import Json
from dispatcher.kube.resource import NAMESPACE, POD, SECRET, Resource
from dispatcher.sandbox.description import API_ADDRESS, OPERATED
from dispatcher.sandbox.real.operators import RealOperator, webhook
from dispatcher.sandbox.real.spark import find_spark

_NAME, _WEBHOOK_PORT, _HEALTH_PORT = "spark-operator", 9443, 8081
_APPLICATION = OPERATED["SparkApplication"]
_GROUP = _APPLICATION.group


class RealSparkOperator(RealOperator):
    name = "spark"
    other_resources = (
        Resource(_GROUP, "v1beta2", "scheduledsparkapplications", "ScheduledSparkApplication"),
        Resource(_GROUP, "v1alpha1", "sparkconnects", "SparkConnect"),
    )

    async def start(self) -> None:
        await self.api.create(NAMESPACE, {"metadata": {"name": _NAME}})
        env = find_spark().submitter_env(Path("/tmp/kubeconfig"))
        env |= {"KUBERNETES_SERVICE_HOST": API_ADDRESS, "KUBERNETES_SERVICE_PORT": "443"}
        self.run(["controller", "start", f"--health-probe-bind-address=127.0.0.1:{_HEALTH_PORT}"], env)
        flags = {
            "health-probe-bind-address": 0,
            "webhook-port": _WEBHOOK_PORT,
            "webhook-cert-dir": "/tmp/certificates",
            "webhook-secret-name": _NAME,
            "webhook-secret-namespace": _NAME,
        }
        self.run(
            ["webhook", "start", *(f"--{name}={value}" for name, value in flags.items())], part="webhook"
        )
        for port in (_HEALTH_PORT, _WEBHOOK_PORT):
            await self.until(self.network.endpoint(port).accepts)
        await self._register_webhooks()

    async def _register_webhooks(self) -> None:
        # It has made itself a certificate, which is good for localhost.
        authority = (await self.api.get(SECRET, _NAME, _NAME))["data"]["ca-cert.pem"]
        server = f"https://localhost:{await self.network.expose(_WEBHOOK_PORT)}"

        def hook(verb: str, resource: Resource, *operations: str) -> Json:
            path = "-".join((verb, resource.group.replace(".", "-"), resource.version, resource.kind.lower()))
            name = f"{verb}-{resource.plural}.{_GROUP}"
            return webhook(name, f"{server}/{path}", authority, resource, *operations)

        labels = {f"{_GROUP}/launched-by-spark-operator": "true"}
        if not self.layout.real:
            # A simulated driver's executors have the webhook's changes already.
            labels["spark-role"] = "driver"
        of_pods = hook("mutate", POD, "CREATE") | {"objectSelector": {"matchLabels": labels}}
        mutate, validate = (hook(verb, _APPLICATION, "CREATE", "UPDATE") for verb in ("mutate", "validate"))
        await self.register("MutatingWebhookConfiguration", [mutate, of_pods])
        await self.register("ValidatingWebhookConfiguration", [validate])

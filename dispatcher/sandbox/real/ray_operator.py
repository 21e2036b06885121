"""The real KubeRay operator (release 1.7). No Ray runs in its pods, so it is given a stand-in dashboard."""

from aiohttp import web

from dispatcher.kube.resource import POD, Resource
from dispatcher.sandbox.description import API_ADDRESS, OPERATED
from dispatcher.sandbox.real.operators import RealOperator
from dispatcher.sandbox.simulation.objects import phase
from dispatcher.sandbox.simulation.ray_program import CLUSTER, NODE_TYPE, ORIGIN, job_status

_HEALTH_PORT, _DASHBOARD_PORT = 8082, 8265


class RealRayOperator(RealOperator):
    name = "ray"
    other_resources = (Resource("ray.io", "v1", "rayservices", "RayService"),)

    async def start(self) -> None:
        app = web.Application()
        app.add_routes([web.get("/api/jobs/{id}", self._job_info)])
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.SockSite(runner, self.network.endpoint(_DASHBOARD_PORT).bind()).start()
        flags = ["--enable-leader-election=false", "--metrics-addr=0"]
        # As its proxy, the stand-in gets the calls for every cluster's dashboard.
        env = {"HTTP_PROXY": f"http://127.0.0.1:{_DASHBOARD_PORT}", "NO_PROXY": API_ADDRESS}
        self.run([*flags, f"--health-probe-bind-address=127.0.0.1:{_HEALTH_PORT}"], env)
        await self.until(self.network.endpoint(_HEALTH_PORT).accepts)

    async def _job_info(self, request: web.Request) -> web.Response:
        service, namespace, *_ = request.host.split(".")
        cluster = service.removesuffix("-head-svc")
        job = await self.api.find(OPERATED["RayJob"], name := cluster.rpartition("-")[0], namespace)
        heads = await self.api.list(POD, namespace, labels=f"{CLUSTER}={cluster},{NODE_TYPE}=head")
        if not (job and (head := next((pod for pod in heads if phase(pod) == "Running"), None))):
            raise web.HTTPBadGateway(text="the head doesn't answer")
        by_job = job["spec"].get("submissionMode", "K8sJobMode") == "K8sJobMode"
        submitters = await self.api.list(POD, namespace, labels=f"{ORIGIN}={name}") if by_job else None
        status = job_status(head, submitters)
        return web.json_response({"status": status, "message": f"Job {status.lower()}."})

"""Everything that is simulated on one member, sharing one watch of its pods."""

import asyncio

from dispatcher.kube.api import Api
from dispatcher.kube.resource import JOB, NODE, POD
from dispatcher.sandbox.description import OPERATED, OPERATORS, RAY_CLUSTER, Member
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.simulation.autoscaler import SimulatedAutoscaler
from dispatcher.sandbox.simulation.jobset import JobSetOperator
from dispatcher.sandbox.simulation.kubelet import Kubelet
from dispatcher.sandbox.simulation.log_server import LogServer
from dispatcher.sandbox.simulation.objects import ObjectCache
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.ray_cluster import RayClusterOperator
from dispatcher.sandbox.simulation.ray_job import RayJobOperator
from dispatcher.sandbox.simulation.replica_services import ReplicaServices
from dispatcher.sandbox.simulation.spark import SparkOperator, Submit
from dispatcher.sandbox.simulation.spark_driver import SparkDrivers
from dispatcher.sandbox.simulation.spot import SpotMarket
from dispatcher.sandbox.simulation.trainer import TrainerOperator
from dispatcher.sandbox.simulation.training import TrainingOperator
from dispatcher.sandbox.simulation.volcano import VolcanoOperator

_SPARK = "SparkApplication"


class MemberSimulation:
    """One member's kubelets, log server, spot reclaims, autoscaler and operators."""

    def __init__(self, api: Api, member: Member, layout: Layout, spark_submit: Submit | None) -> None:
        """Without the real `spark_submit`, Spark itself is simulated too."""
        nodes, pods = ObjectCache(api, NODE), ObjectCache(api, POD)
        self.kubelet = Kubelet(api, nodes, pods, layout)
        self._real_kubelets = layout.real
        self.logs = LogServer(pods, self.kubelet)
        self.spot = SpotMarket(api, pods)
        self.autoscaler = SimulatedAutoscaler(api, nodes, pods, layout.clusters[member.name].kubelet)
        services = ReplicaServices(api)
        self._operators: list[Operator] = [
            TrainingOperator(api, OPERATED[kind], pods, services)
            for kind in member.kinds
            if kind in OPERATORS["training"] and layout.simulates(kind)
        ]
        if "VolcanoJob" in member.kinds:
            self._operators.append(VolcanoOperator(api, OPERATED["VolcanoJob"], pods))
        if _SPARK in member.kinds:
            if spark_submit is None:
                self._operators.append(drivers := SparkDrivers(api, OPERATED[_SPARK], pods))
                spark_submit = drivers.submit
            if layout.simulates(_SPARK):
                self._operators.append(SparkOperator(api, OPERATED[_SPARK], pods, spark_submit))
        self._caches = [nodes, pods, services.cache]
        self._add_operators_of_jobs(api, pods, {r.kind for r in member.resources if layout.simulates(r.kind)})
        self._caches += [operator.jobs for operator in self._operators]

    def _add_operators_of_jobs(self, api: Api, pods: ObjectCache, kinds: set[str]) -> None:
        """The operators that leave some of their pods to the Job controller."""
        self._caches.append(jobs := ObjectCache(api, JOB))
        if "JobSet" in kinds:
            self._operators.append(JobSetOperator(api, OPERATED["JobSet"], jobs))
        if "TrainJob" in kinds:
            self._caches.append(jobsets := ObjectCache(api, OPERATED["JobSet"]))
            self._operators.append(TrainerOperator(api, OPERATED["TrainJob"], jobsets))
        if "RayJob" in kinds:
            self._operators.append(clusters := RayClusterOperator(api, RAY_CLUSTER, pods))
            self._operators.append(RayJobOperator(api, OPERATED["RayJob"], clusters.jobs, jobs, pods))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._caches:
                tasks.create_task(cache.run())
            for cache in self._caches:
                await cache.synced.wait()
            if not self._real_kubelets:
                tasks.create_task(self.kubelet.run())
                tasks.create_task(self.autoscaler.run())
            for operator in self._operators:
                tasks.create_task(operator.run())

    def wake(self) -> None:
        for cache in self._caches:
            cache.wake()

    def heal(self) -> None:
        self.spot.cancel()
        self.kubelet.heal()

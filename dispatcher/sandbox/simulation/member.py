"""Everything that is simulated on one member, sharing one watch of its pods."""

import asyncio

from dispatcher.kube.api import Api
from dispatcher.kube.resource import NODE, POD
from dispatcher.sandbox.description import OPERATED, Member
from dispatcher.sandbox.layout import Layout
from dispatcher.sandbox.simulation.kubelet import Kubelet
from dispatcher.sandbox.simulation.log_server import LogServer
from dispatcher.sandbox.simulation.objects import ObjectCache
from dispatcher.sandbox.simulation.operator import Operator
from dispatcher.sandbox.simulation.replica_services import ReplicaServices
from dispatcher.sandbox.simulation.spark import SparkOperator, Submit
from dispatcher.sandbox.simulation.spark_driver import SparkDrivers
from dispatcher.sandbox.simulation.spot import SpotMarket
from dispatcher.sandbox.simulation.training import TrainingOperator

_SPARK = "SparkApplication"


class MemberSimulation:
    """One member's kubelets, log server, spot reclaims and operators."""

    def __init__(self, api: Api, member: Member, layout: Layout, spark_submit: Submit | None) -> None:
        """Without the real `spark_submit`, Spark itself is simulated too."""
        nodes, pods = ObjectCache(api, NODE), ObjectCache(api, POD)
        self.kubelet = Kubelet(api, nodes, pods, layout)
        self._real_kubelets = layout.real
        self.logs = LogServer(pods, self.kubelet)
        self.spot = SpotMarket(api, pods)
        services = ReplicaServices(api)
        self._operators: list[Operator] = [
            TrainingOperator(api, OPERATED[kind], pods, services)
            for kind in member.kinds
            if kind != _SPARK and layout.simulates(kind)
        ]
        if _SPARK in member.kinds:
            if spark_submit is None:
                self._operators.append(drivers := SparkDrivers(api, OPERATED[_SPARK], pods))
                spark_submit = drivers.submit
            if layout.simulates(_SPARK):
                self._operators.append(SparkOperator(api, OPERATED[_SPARK], pods, spark_submit))
        self._caches = [nodes, pods, services.cache, *(operator.jobs for operator in self._operators)]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._caches:
                tasks.create_task(cache.run())
            for cache in self._caches:
                await cache.synced.wait()
            if not self._real_kubelets:
                tasks.create_task(self.kubelet.run())
            for operator in self._operators:
                tasks.create_task(operator.run())

    def wake(self) -> None:
        for cache in self._caches:
            cache.wake()

    def heal(self) -> None:
        self.spot.cancel()
        self.kubelet.heal()

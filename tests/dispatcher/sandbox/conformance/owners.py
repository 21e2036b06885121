"""A job that is made directly on a member, and whose pods belong to other objects of its own."""

from dispatcher.kube.resource import POD
from dispatcher.sandbox.description import OPERATED
from tests.dispatcher.sandbox.builders import conditions
from tests.waiting import eventually

MEMBER = "north"


class MemberJob:
    def __init__(self, fleet, namespace):
        self.fleet, self.api, self.namespace = fleet, fleet.api(MEMBER), namespace

    def create(self, manifest):
        self.where = OPERATED[manifest["kind"]], manifest["metadata"]["name"], self.namespace
        metadata = manifest["metadata"] | {"namespace": self.namespace}
        return self.api.create(self.where[0], manifest | {"metadata": metadata})

    def change(self, spec):
        self.api.patch(*self.where, {"spec": spec})

    def status(self):
        return self.api.get(*self.where).get("status", {})

    def reaches(self, condition):
        return eventually(lambda: conditions(self.api.get(*self.where))[condition])

    def pods(self, labels=None):
        """Those that are neither over nor being deleted, in order of name."""
        pods = self.api.list(POD, self.namespace, labels=labels)
        alive = (pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running"))
        return [pod for pod in alive if "deletionTimestamp" not in pod["metadata"]]

    def runs(self, count, labels=None):
        def running():
            pods = self.pods(labels)
            return [pod["status"]["phase"] for pod in pods] == ["Running"] * count and (pods or [None])

        return eventually(running)

    def finish(self, pods, code=0):
        for pod in pods:
            self.fleet.finish(MEMBER, self.namespace, pod["metadata"]["name"], code)

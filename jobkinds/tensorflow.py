"""Kubeflow's TFJob."""

from jobkinds.gang import Json
from jobkinds.kubeflow import KubeflowKind
from jobkinds.shapes import flag


class TFJob(KubeflowKind):
    kind = "TFJob"
    plural = "tfjobs"
    roles_field = "tfReplicaSpecs"
    roles = ("Chief", "Master", "PS", "Worker", "Evaluator")
    leaders = ("Chief", "Master")
    single_leader = False
    container = "tensorflow"
    port = 2222
    own_fields = {"enableDynamicWorker": flag}

    def role_named(self, key: str) -> str:
        """The operator takes a role in any case."""
        return next((role for role in self.roles if role.lower() == key.lower()), key)

    def traits(self, spec: Json, role: str, count: int) -> Json:
        dynamic = role == "Worker" and spec.get("enableDynamicWorker")
        return {"min_count": 0, "elastic": True} if dynamic else {}

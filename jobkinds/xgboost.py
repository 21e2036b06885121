"""Kubeflow's XGBoostJob."""

from jobkinds.kubeflow import KubeflowKind


class XGBoostJob(KubeflowKind):
    kind = "XGBoostJob"
    plural = "xgboostjobs"
    roles_field = "xgbReplicaSpecs"
    roles = ("Master", "Worker")
    leaders = ("Master",)
    needs_leader = True
    container = "xgboost"
    port = 9999

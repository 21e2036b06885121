"""What each kind of job asks for, how it ends, and how it is copied to a member."""

from jobkinds.batch import BatchJob
from jobkinds.gang import Json
from jobkinds.jobset import JobSet
from jobkinds.kind import JobKind
from jobkinds.mpi import MPIJob, MPIJobV2
from jobkinds.pytorch import PyTorchJob
from jobkinds.rayjob import RayJob
from jobkinds.registry import KindRegistry
from jobkinds.spark import SparkApplication
from jobkinds.tensorflow import TFJob
from jobkinds.trainjob import TrainJob
from jobkinds.xgboost import XGBoostJob

__all__ = ["KINDS", "kind_of"]

KINDS = KindRegistry(
    *(PyTorchJob(), TFJob(), XGBoostJob(), MPIJob(), MPIJobV2(), SparkApplication(), BatchJob()),
    *(TrainJob(), JobSet(), RayJob()),
)


def kind_of(manifest: Json) -> JobKind | None:
    """The adapter for a manifest, or None when it is no job that we serve."""
    return KINDS.get(str(manifest.get("apiVersion")), str(manifest.get("kind")))

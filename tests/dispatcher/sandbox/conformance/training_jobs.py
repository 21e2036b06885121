"""A Kubeflow job on one member, which a test steers in the same way on simulated and on real kubelets."""

from dispatcher.kube.resource import POD, SERVICE
from dispatcher.sandbox import ANNOTATION
from dispatcher.sandbox.description import OPERATED, SHARED_STORAGE
from dispatcher.sandbox.real.images import BUSYBOX_IMAGE
from tests.dispatcher.sandbox.builders import conditions, phases
from tests.waiting import eventually

# The field of a kind's roles, its leader, and its main container.
SHAPES = {
    "PyTorchJob": ("pytorchReplicaSpecs", "Master", "pytorch"),
    "TFJob": ("tfReplicaSpecs", "Chief", "tensorflow"),
    "XGBoostJob": ("xgbReplicaSpecs", "Master", "xgboost"),
    "MPIJob": ("mpiReplicaSpecs", "Launcher", "mpi"),
}
WORKERS = ("job-worker-0", "job-worker-1")
# It exits with the code that `finish` leaves for it.
_SCRIPT = """
    trap 'sleep {shutdown}; exit 143' TERM
    until mv /shared/{namespace}.$HOSTNAME /tmp/code 2>/dev/null; do sleep 0.1; done
    exit $(cat /tmp/code)
"""


class TrainingJob:
    """It is named `job`. Unless told otherwise, it has a leader and two workers."""

    def __init__(self, fleet, member, namespace, kind):
        self.fleet, self.member, self.api = fleet, member, fleet.api(member)
        self.namespace, self.kind, self.resource = namespace, kind, OPERATED[kind]
        self.field, self.leader_role, self.container = SHAPES[kind]
        self.leader = "job-launcher" if kind == "MPIJob" else f"job-{self.leader_role.lower()}-0"
        self.everyone = (self.leader, *WORKERS)

    def manifest(self, restart="Never", roles=None, spec=None, shutdown=0, **run_policy):
        replicas = {
            role: {"replicas": count, "template": self._template(shutdown)}
            | ({"restartPolicy": restart} if restart else {})
            for role, count in (roles or {self.leader_role: 1, "Worker": 2}).items()
        }
        spec = {self.field: replicas, "runPolicy": run_policy, **(spec or {})}
        return {"metadata": {"name": "job", "namespace": self.namespace}, "spec": spec}

    def create(self, manifest):
        return self.api.create(self.resource, manifest)

    def start(self, *arguments, **options):
        return self.run(self.manifest(*arguments, **options))

    def run(self, manifest):
        """Returns once every pod runs, and the status says so."""
        created = self.create(manifest)
        self.has_counts(
            {role: {"active": one["replicas"]} for role, one in manifest["spec"][self.field].items()}
        )
        self.reaches("Running")
        return created

    def change(self, spec):
        self.api.patch(self.resource, "job", self.namespace, {"spec": spec})

    def delete(self):
        self.api.delete(self.resource, "job", self.namespace)

    def finish(self, pod, code=0):
        if self.fleet.real:
            (file := self.fleet.storage / f"{self.namespace}.new").write_text(str(code))
            file.rename(file.with_suffix(f".{pod}"))
        else:
            self.fleet.finish(self.member, self.namespace, pod, code)

    def evict(self, pod):
        self.fleet.evict(self.member, self.namespace, pod)

    def hold(self, resource, name, held=True):
        """Keeps an object from going, by a finalizer."""
        finalizers = ["example.com/hold"] if held else None
        self.api.patch(resource, name, self.namespace, {"metadata": {"finalizers": finalizers}})

    def status(self):
        return self.api.get(self.resource, "job", self.namespace).get("status", {})

    def conditions(self):
        """In order: each one's type, status, and reason without the kind."""
        return [
            (one["type"], one["status"], one["reason"].removeprefix(self.kind))
            for one in self.status().get("conditions") or ()
        ]

    def counts(self):
        roles = self.status()["replicaStatuses"]
        return {role: {k: v for k, v in counts.items() if k != "selector"} for role, counts in roles.items()}

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.api.list(POD, self.namespace)}

    def services(self):
        return {one["metadata"]["name"]: one for one in self.api.list(SERVICE, self.namespace)}

    def env(self, pod):
        container = self.api.get(POD, pod, self.namespace)["spec"]["containers"][0]
        return {one["name"]: one.get("value", "") for one in container.get("env", ())}

    def reaches(self, condition):
        return eventually(lambda: conditions({"status": self.status()})[condition])

    def has_counts(self, expected):
        _becomes(self.counts, expected)

    def has_pods(self, expected):
        """By name, their phases. None of them is on its way out."""
        _becomes(lambda: phases(self.api, self.namespace), expected)
        assert not [name for name, pod in self.pods().items() if "deletionTimestamp" in pod["metadata"]]

    def has_services(self, names):
        """An MPIJob never has any."""
        _becomes(lambda: set(self.services()), set() if self.kind == "MPIJob" else set(names))

    def replaces(self, old):
        name, uid = old["metadata"]["name"], old["metadata"]["uid"]
        eventually(lambda: (new := self.pods()[name])["metadata"]["uid"] != uid and _runs(new))

    def _template(self, shutdown):
        script = _SCRIPT.format(namespace=self.namespace, shutdown=shutdown)
        main = {"name": self.container, "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script]}
        main["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
        return {
            "metadata": {
                "labels": {"team": "vision"},
                "annotations": {f"{ANNOTATION}shutdown-seconds": str(shutdown)},
            },
            "spec": {
                "containers": [main],
                "volumes": [{"name": "shared", "hostPath": {"path": SHARED_STORAGE}}],
            },
        }


def _runs(pod):
    return pod["status"]["phase"] == "Running"


def _becomes(read, expected):
    def same():
        assert (found := read()) == expected, found
        return True

    eventually(same)

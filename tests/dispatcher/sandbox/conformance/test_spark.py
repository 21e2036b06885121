"""What the Spark operator and Spark do on a member. The simulations and the real ones must all pass.

With `--real` the drivers and executors are real Spark. A setting chooses the operator.
"""

import json
import re
from itertools import groupby

import pytest

from dispatcher.kube.resource import POD, SERVICE
from dispatcher.sandbox.description import OPERATED
from dispatcher.sandbox.real.images import BUSYBOX_IMAGE
from tests.jobs import GPU, spark
from tests.real import IDLE, log_of
from tests.real_spark import SECONDS, driver_rights, real_application, tell_to_exit
from tests.waiting import eventually

pytestmark = pytest.mark.timeout(600)

APPLICATION, OPERATOR = OPERATED["SparkApplication"], "sparkoperator.k8s.io/"
DRIVER, UI = "etl-driver", "etl-ui-svc"
REAL = pytest.param("real", marks=[pytest.mark.real, pytest.mark.slow])


class SparkOnMember:
    """One application, made directly on east."""

    def __init__(self, fleet, namespace):
        self.fleet, self.api, self.namespace = fleet, fleet.api("east"), namespace

    def start(self, executors=1, driver=(), executor=(), **spec):
        if self.fleet.real:
            job = real_application(self.fleet, self.namespace, executors=executors, queue=None)
        else:
            job = spark(executors=executors, queue=None)
        job["metadata"] |= {"namespace": self.namespace, "labels": {"team": "data", "kueue.x-k8s.io/a": "b"}}
        job["spec"] |= spec
        job["spec"]["driver"] |= {"serviceAccount": "spark", **dict(driver)}
        job["spec"]["executor"] |= executor
        self._since = self.api.create(APPLICATION, job)["metadata"]["resourceVersion"]

    def edit(self, **spec):
        self.api.patch(APPLICATION, "etl", self.namespace, {"spec": spec})

    def status(self):
        return self.api.get(APPLICATION, "etl", self.namespace)["status"]

    def reaches(self, state):
        read = self.status if state == "FAILED" else self._status_unless_failed
        return eventually(lambda: (now := read())["applicationState"]["state"] == state and now, SECONDS)

    def _status_unless_failed(self):
        if (said := (status := self.status())["applicationState"])["state"] == "FAILED":
            pytest.fail(str(said))
        return status

    def states(self):
        """Every state so far, since a watch from the past replays them."""
        params = {"watch": "true", "resourceVersion": self._since, "timeoutSeconds": "1"}
        lines = b"".join(self.api.stream(APPLICATION.path(self.namespace), params)).splitlines()
        statuses = (json.loads(line)["object"].get("status") for line in lines)
        return " ".join(state for state, _ in groupby(s["applicationState"]["state"] for s in statuses if s))

    def names(self, resource=POD):
        return {each["metadata"]["name"] for each in self.api.list(resource, self.namespace)}

    def driver(self):
        return self.api.get(POD, DRIVER, self.namespace)

    def executors(self, *numbers):
        """Once these are the only ones, and they work."""

        def running():
            self._status_unless_failed()
            pods = self.api.list(POD, self.namespace, labels="spark-role=executor")
            assert [int(pod["metadata"]["labels"]["spark-exec-id"]) for pod in pods] == list(numbers)
            assert {self.status()["executorState"][pod["metadata"]["name"]] for pod in pods} == {"RUNNING"}
            work = f"by {' '.join(map(str, numbers))}\n"
            return (not self.fleet.real or work in self._log()) and pods

        return eventually(running, SECONDS)

    def _log(self):
        return log_of(self.api, self.namespace, DRIVER, container="spark-kubernetes-driver")

    def exit(self, code):
        if self.fleet.real:
            tell_to_exit(self.fleet, self.namespace, code)
        else:
            self.fleet.finish("east", self.namespace, DRIVER, code)

    def evict(self, pod):
        self.fleet.evict("east", self.namespace, pod)


@pytest.fixture(params=["simulated", REAL])
def app(fleet, new_namespace):
    if fleet.real:
        fleet.load_image("spark")
    namespace = new_namespace("east")
    for resource, manifest in driver_rights():
        fleet.api("east").create(resource, manifest | {"metadata": {"name": "spark", "namespace": namespace}})
    yield SparkOnMember(fleet, namespace)
    fleet.reset("east")


def owners(obj):
    return {each["kind"]: each.get("controller", False) for each in obj["metadata"]["ownerReferences"]}


def gated(role):
    spec = {"containers": [{"name": f"spark-kubernetes-{role}"}], "schedulingGates": [{"name": "test"}]}
    return {"template": {"spec": spec}}


def test_the_pods_and_services_and_their_labels(app):
    toleration, variable = {"key": "spot", "operator": "Exists"}, {"name": "STAGE", "value": "test"}
    executor = {"gpu": {"name": GPU, "quantity": 2}, "tolerations": [toleration], "env": [variable]}
    app.start(2, gated("driver"), executor | {"labels": {"tier": "low"}})
    app.reaches("SUBMITTED")
    assert app.names() == {DRIVER}
    app.api.patch(POD, DRIVER, app.namespace, {"spec": {"schedulingGates": None}})

    first, _ = app.executors(1, 2)

    driver, status = app.driver(), app.reaches("RUNNING")
    shared = {
        "team": "data",
        "spark-app-name": "etl",
        "spark-app-selector": status["sparkApplicationId"],
        "spark-version": driver["metadata"]["labels"]["spark-version"],
        f"{OPERATOR}app-name": "etl",
        f"{OPERATOR}launched-by-spark-operator": "true",
        f"{OPERATOR}submission-id": status["submissionID"],
    }
    assert driver["metadata"]["labels"] == shared | {"spark-role": "driver"}
    assert first["metadata"]["labels"] == shared | {
        "tier": "low",
        "spark-role": "executor",
        "spark-exec-id": "1",
        "spark-exec-resourceprofile-id": "0",
        f"{OPERATOR}mutated-by-spark-operator": "true",
    }
    assert re.fullmatch(r"etl-[0-9a-f]{16}-exec-1", first["metadata"]["name"])
    assert (owners(driver), owners(first)) == (
        {"SparkApplication": True},
        {"SparkApplication": False, "Pod": True},
    )
    [container] = first["spec"]["containers"]
    assert container["name"] == "spark-kubernetes-executor" and variable in container["env"]
    memory = "1433Mi" if app.fleet.real else "1408Mi"  # The real application is in Python.
    assert container["resources"]["requests"] == {"cpu": "1", "memory": memory, GPU: "2"}
    assert toleration in first["spec"]["tolerations"] and first["spec"]["serviceAccountName"] == "spark"

    services = {each["metadata"]["name"]: each for each in app.api.list(SERVICE, app.namespace)}
    ui, [(name, headless)] = services.pop(UI), services.items()
    assert re.fullmatch(r"etl-[0-9a-f]{16}-driver-svc", name) and headless["spec"]["clusterIP"] == "None"
    assert headless["spec"]["selector"] == driver["metadata"]["labels"]
    assert headless["metadata"]["labels"] == {"spark-app-selector": status["sparkApplicationId"]}
    assert {7078, 7079, 4040} <= {port["port"] for port in headless["spec"]["ports"]}
    assert ui["spec"]["selector"] == {f"{OPERATOR}app-name": "etl", "spark-role": "driver"}
    assert set(ui["metadata"]["labels"]) == {f"{OPERATOR}app-name", f"{OPERATOR}submission-id"}
    assert (owners(ui), owners(headless)) == ({"SparkApplication": True}, {"Pod": True})
    assert (
        status["driverInfo"].items() >= {"podName": DRIVER, "webUIServiceName": UI, "webUIPort": 4040}.items()
    )


@pytest.mark.parametrize(
    ("code", "states", "error"),
    [
        (0, "SUCCEEDING COMPLETED", None),
        (3, "FAILING FAILED", "driver container failed with ExitCode: 3, Reason: Error"),
    ],
    ids=["success", "failure"],
)
def test_the_drivers_exit_decides_and_only_the_driver_stays(app, code, states, error):
    app.start()
    app.executors(1)

    app.exit(code)

    status = app.reaches(states.split()[-1])
    assert status["applicationState"].get("errorMessage") == error and status["terminationTime"]
    assert (status["submissionAttempts"], status["executionAttempts"]) == (1, 1)
    assert app.states() == f"SUBMITTED RUNNING {states}"
    eventually(lambda: (app.names(), app.names(SERVICE)) == ({DRIVER}, {UI}))
    app.api.delete(APPLICATION, "etl", app.namespace)
    eventually(lambda: not app.names() and not app.names(SERVICE))


@pytest.mark.parametrize("app", [REAL], indirect=True)
def test_the_end_of_a_driver_whose_sidecar_runs_on_is_noticed_only_when_something_changes(app):
    app.start(driver={"sidecars": [{"name": "logs", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", IDLE]}]})
    app.executors(1)

    app.exit(0)

    eventually(
        lambda: any("terminated" in one["state"] for one in app.driver()["status"]["containerStatuses"])
    )
    assert app.states() == "SUBMITTED RUNNING"
    app.edit(timeToLiveSeconds=3600)
    app.reaches("COMPLETED")


def test_on_failure_submits_again_until_the_retries_are_used(app):
    app.start(restartPolicy={"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1})
    app.executors(1)
    first = app.status()["submissionID"]

    app.exit(1)
    eventually(lambda: app.status()["submissionID"] != first, SECONDS)
    app.executors(1)
    app.exit(1)

    assert app.reaches("FAILED")["executionAttempts"] == 2
    assert app.states() == "SUBMITTED RUNNING FAILING PENDING_RERUN SUBMITTED RUNNING FAILING FAILED"


def test_a_refused_driver_fails_the_submission(app):
    app.start(driver={"serviceAccount": "absent"})

    status = app.reaches("FAILED")

    assert re.search("spark-submit.*absent", status["applicationState"]["errorMessage"], re.DOTALL)
    assert (status["driverInfo"], status.get("executionAttempts")) == ({"podName": DRIVER}, None)
    assert app.states() == "SUBMISSION_FAILED FAILED" and not app.names()


def test_the_only_deadline_is_the_driver_pods_and_a_time_to_live_then_deletes_the_application(app):
    spec = {"containers": [{"name": "spark-kubernetes-driver"}], "activeDeadlineSeconds": 4}
    app.start(driver={"template": {"spec": spec}})

    said = app.reaches("FAILED")["applicationState"]["errorMessage"]

    assert said == "driver container failed with ExitCode: 143, Reason: Error"
    assert app.driver()["status"]["reason"] == "DeadlineExceeded"
    app.edit(timeToLiveSeconds=1)
    eventually(lambda: not app.names(APPLICATION) and not app.names())


def test_suspending_deletes_everything_and_resuming_submits_again(app):
    app.start()
    [before] = app.executors(1)

    app.edit(suspend=True)
    status = app.reaches("SUSPENDED")
    eventually(lambda: not app.names() and not app.names(SERVICE), SECONDS)
    app.edit(suspend=False)

    assert not status["driverInfo"] and "executorState" not in status
    assert app.executors(1)[0]["metadata"]["name"] != before["metadata"]["name"]
    assert app.states() == "SUBMITTED RUNNING SUSPENDING SUSPENDED RESUMING SUBMITTED RUNNING"


def test_an_edit_restarts_the_application_and_its_counts(app):
    app.start()
    app.executors(1)

    app.edit(executor={"instances": 2})

    app.executors(1, 2)
    assert app.status()["executionAttempts"] == 1
    assert app.states() == "SUBMITTED RUNNING INVALIDATING PENDING_RERUN SUBMITTED RUNNING"


def test_an_evicted_executor_is_replaced_and_an_evicted_driver_fails_the_application(app):
    app.start()
    [lost] = app.executors(1)

    app.evict(name := lost["metadata"]["name"])
    app.executors(2)
    # Whether the operator saw it end is a race.
    assert app.reaches("RUNNING")["executorState"][name] in ("FAILED", "UNKNOWN")
    app.evict(DRIVER)

    said = app.reaches("FAILED")["applicationState"]["errorMessage"]
    assert said in ("driver pod not found", "driver container failed with ExitCode: 143, Reason: Error")
    assert app.states() == "SUBMITTED RUNNING FAILING FAILED"
    eventually(lambda: not app.names() and app.names(SERVICE) == {UI})

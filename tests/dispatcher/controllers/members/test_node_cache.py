import time

from dispatcher.api import names
from dispatcher.api.base import timestamp
from dispatcher.kube.resource import EVENT, NODE
from tests.jobs import GPU, batch
from tests.waiting import eventually


def test_a_pod_that_karpenter_waits_for_runs_on_until_an_event_says_that_its_node_goes(user):
    east, job = user.fleet.api("east"), batch(pods=1, clusters=f"{names.CLUSTER}=east")
    job["spec"]["template"]["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] = "true"
    user.reaches(job := user.submit(job), "Running")
    node = user.pods(job, "east")[0]["spec"]["nodeName"]
    gpus = lambda: user.member_is("east", "Connected")["capacity"][GPU]  # noqa: E731
    eventually(lambda: gpus() == "32")

    east.patch(
        NODE, node, None, {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}}
    )
    eventually(lambda: gpus() == "24")
    assert user.reaches(job, "Running", attempt=1).departure is None

    notice = {"involvedObject": {"kind": "Node", "name": node}, "lastTimestamp": timestamp(time.time())}
    user.create(EVENT, "notice", "east", reason="ASGLifecycle", metadata={"namespace": "default"}, **notice)
    history = user.reaches(job, "Running", attempt=2).history
    assert ["ASGLifecycle" in each.message for each in history if each.event == "Disrupted"] == [True]

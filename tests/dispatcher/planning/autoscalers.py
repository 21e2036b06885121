"""Short ways to write what autoscalers publish, and members that can grow."""

from dispatcher.planning.model.podrules import ZONE
from dispatcher.planning.snapshot.autoscaler import AutoscalerState, node_pool_group, status_groups
from tests.dispatcher.planning.builders import GPU, cluster


def pool(
    name="gpu", gpus=None, launched=0, *, labels=None, zones="", taints=(), requires=(), ready=True, **spec
):
    """A Karpenter NodePool."""
    requirements = [*requires, *([{"key": ZONE, "operator": "In", "values": list(zones)}] if zones else [])]
    template = {
        "metadata": {"labels": labels},
        "spec": {"requirements": requirements, "taints": list(taints)},
    }
    return {
        "metadata": {"name": name},
        "spec": {"template": template, "limits": None if gpus is None else {GPU: gpus}, **spec},
        "status": {
            "resources": {GPU: str(launched)},
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    }


def status_group(name="gpu", most=10, target=0, registered=0, backoff=None):
    """One of the node groups in Cluster Autoscaler's status."""
    sizes = {"minSize": 0, "maxSize": most, "cloudProviderTarget": target}
    scale_up = (
        {"status": "Backoff", "backoffInfo": {"errorCode": backoff}} if backoff else {"status": "NoActivity"}
    )
    health = {"status": "Healthy", "nodeCounts": {"registered": {"total": registered}}, **sizes}
    return {"name": name, "health": health, "scaleUp": scale_up}


def growing(*manifests, name="east", pools=(), status=(), stated=(), request=None):
    member = cluster(*manifests, name=name, autoscaling=True)
    published = list(filter(None, map(node_pool_group, pools))), status_groups({"nodeGroups": status})
    member.set_autoscaler(AutoscalerState(request, stated, *published))
    return member

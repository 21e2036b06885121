"""Prefers the member whose GPUs cost least, and passes over those that cost more than a job allows.

Install it beside the controller with `pip install ./examples/plugin`, and label the members:

    kubectl label membercluster east example.com/gpu-hour-price=2.50
"""

import math

from dispatcher.planning.plugins import Choice, Cluster, Obstacle, Plugin

PRICE = "example.com/gpu-hour-price"
LIMIT = "example.com/max-gpu-hour-price"


def price(cluster: Cluster) -> float:
    return float(cluster.labels.get(PRICE, math.inf))


def affordable(choice: Choice, cluster: Cluster) -> Obstacle | None:
    limit = float(choice.demand.labels.get(LIMIT, math.inf)) if choice.demand else math.inf
    if price(cluster) <= limit:
        return None
    cost = f"costs {price(cluster):g}" if PRICE in cluster.labels else "has no known price"
    message = f"a GPU-hour {cost}, and the job allows {limit:g}"
    return Obstacle("TooExpensive", message, f"raise the job's label {LIMIT}", permanent=True)


def cheapness(choice: Choice, cluster: Cluster) -> float:
    return -price(cluster)


PLUGIN = Plugin("gpu-price", filter=affordable, score=cheapness, labels=(LIMIT,))

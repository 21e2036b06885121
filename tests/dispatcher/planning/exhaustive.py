"""Tries every pod on every node in every order, by kube-scheduler's filters.

It shares no code with the planner.
"""

from collections import Counter

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def can_schedule(case, only=None):
    """Whether all of the gang's pods can bind. `only` restricts them to so many by (role, node)."""
    nodes = {node["metadata"]["name"]: node for node in case.nodes}
    bound = [(pod, pod["spec"]["nodeName"]) for pod in case.pods if "nodeName" in pod["spec"]]
    nominated = [(pod, pod["status"]["nominatedNodeName"]) for pod in case.pods if pod["status"]]
    podsets = {podset.role: podset for podset in case.podsets}
    seen = set()

    def extend(placed):
        if placed in seen:
            return False
        seen.add(placed)
        counts = Counter(role for role, _ in placed)
        waiting = [role for role, podset in podsets.items() if counts[role] < podset.count]
        others = bound + [(podsets[role].template, name) for role, name in placed]
        for role in waiting:
            for name in nodes:
                if only is not None and placed.count((role, name)) >= only.get((role, name), 0):
                    continue
                # The scheduler filters once with the pods nominated to this node, and once without.
                rivals = [each for each in nominated if each[1] == name]
                passes = (others + rivals, others) if rivals else (others,)
                allowed = all(_passes(podsets[role].template, name, nodes, each) for each in passes)
                if allowed and extend(tuple(sorted((*placed, (role, name))))):
                    return True
        return not waiting

    return extend(())


def _passes(pod, name, nodes, others):
    node = nodes[name]
    return (
        not node["spec"].get("unschedulable")
        and _selects_node(pod, node)
        and _tolerates(pod, node)
        and _has_room(pod, node, [other for other, on in others if on == name])
        and _affinities_hold(pod, node, [(other, nodes[on]) for other, on in others])
        and _spreads_hold(pod, node, nodes, others)
    )


def _labels(thing):
    return thing["metadata"]["labels"]


def _rules(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, [])


def _selects_node(pod, node):
    required = _rules(pod, "nodeAffinity")
    return pod["spec"]["nodeSelector"].items() <= _labels(node).items() and (
        not required
        or any(
            all(
                (_labels(node).get(each["key"]) in each["values"]) == (each["operator"] == "In")
                for each in term["matchExpressions"]
            )
            for term in required["nodeSelectorTerms"]
        )
    )


def _tolerates(pod, node):
    tolerated = {each["key"] for each in pod["spec"].get("tolerations", [])}
    return all(taint["key"] in tolerated for taint in node["spec"].get("taints", []))


def _has_room(pod, node, neighbours):
    def asks(each):
        container = each["spec"]["containers"][0]
        ports = {f"port-{port['hostPort']}": 1 for port in container["ports"]}
        return container["resources"]["requests"] | container["resources"]["limits"] | ports | {"pods": 1}

    room = node["status"]["allocatable"] | {"port-8080": 1}
    everyone = [asks(each) for each in (pod, *neighbours)]
    return all(
        sum(int(each.get(name, 0)) for each in everyone) <= int(room.get(name, 0)) for name in asks(pod)
    )


def _matches(term, pod):
    return term["labelSelector"]["matchLabels"].items() <= _labels(pod).items()


def _same_domain(term, first, second):
    key = term["topologyKey"]
    return key in _labels(first) and _labels(first)[key] == _labels(second).get(key)


def _affinities_hold(pod, node, others):
    for other, on in others:
        for carrier, target in ((pod, other), (other, pod)):
            if any(
                _matches(t, target) and _same_domain(t, node, on) for t in _rules(carrier, "podAntiAffinity")
            ):
                return False
    terms = _rules(pod, "podAffinity")
    if not all(term["topologyKey"] in _labels(node) for term in terms):
        return False
    wanted = [on for other, on in others if all(_matches(term, other) for term in terms)]
    if all(any(_same_domain(term, node, on) for on in wanted) for term in terms):
        return True
    anywhere = any(term["topologyKey"] in _labels(on) for term in terms for on in wanted)
    return not anywhere and all(_matches(term, pod) for term in terms)


def _spreads_hold(pod, node, nodes, others):
    hard = [
        each
        for each in pod["spec"]["topologySpreadConstraints"]
        if each["whenUnsatisfiable"] == "DoNotSchedule"
    ]
    keys = {each["topologyKey"] for each in hard}
    if not keys <= _labels(node).keys():
        return False
    for rule in hard:
        domains = {
            name: _labels(each)[rule["topologyKey"]]
            for name, each in nodes.items()
            if keys <= _labels(each).keys()
            and (rule.get("nodeAffinityPolicy") == "Ignore" or _selects_node(pod, each))
            and (rule.get("nodeTaintsPolicy") != "Honor" or _tolerates(pod, each))
        }
        counts = dict.fromkeys(domains.values(), 0)
        for other, on in others:
            alike = all(
                _labels(other).get(key) == _labels(pod)[key] for key in rule.get("matchLabelKeys", [])
            )
            if (
                on in domains
                and alike
                and _matches(rule, other)
                and "deletionTimestamp" not in other["metadata"]
            ):
                counts[domains[on]] += 1
        least = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
        if counts[_labels(node)[rule["topologyKey"]]] + _matches(rule, pod) - least > rule["maxSkew"]:
            return False
    return True

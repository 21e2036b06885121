"""Relates node rules to resource flavors, each of which is given by its node labels."""

from collections.abc import Iterable

from dispatcher.planning.model.selectors import ANY_NODE, Labels, NodeRule, Requirement, Selector


def excluding(flavors: Iterable[Labels]) -> NodeRule:
    """The rule that selects the nodes of none of these flavors."""
    allowed = ANY_NODE
    for labels in flavors:
        allowed &= NodeRule.of(*(Selector((Requirement(key, "NotIn", (labels[key],)),)) for key in labels))
    return allowed


def may_use(rule: NodeRule, flavor: Labels) -> bool:
    """Whether the rule could allow a node of this flavor."""
    return any(
        all(each.holds(flavor[each.key]) for each in term.labels.requirements if each.key in flavor)
        for term in rule.terms
    )


def is_satisfiable(rule: NodeRule) -> bool:
    """False when each term rules out all the values that it allows for some label."""

    def satisfiable(requirements: tuple[Requirement, ...]) -> bool:
        return all(
            any(all(r.holds(value) for r in requirements if r.key == each.key) for value in each.values)
            for each in requirements
            if each.operator == "In"
        )

    return any(satisfiable(term.labels.requirements) for term in rule.terms)

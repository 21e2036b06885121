import pytest

from dispatcher.planning.model.selectors import NodeRule, ParsedTaint, ParsedToleration, Selector, untolerated

LABELS = {"env": "prod", "example.com/tier": "3", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("env=prod", True),
        (" env == prod , example.com/tier ", True),
        ("env!=prod", False),
        ("absent!=prod", True),
        ("env in (dev, prod),!absent", True),
        ("env notin (dev,prod)", False),
        ("!env", False),
        ("empty=", True),
        ("absent=", False),
        ("example.com/tier>2", True),
        ("example.com/tier<3", False),
        ("env>1", False),
    ],
)
def test_kubectl_syntax(text, matches):
    selector = Selector.parse(text)
    assert selector.matches(LABELS) is matches
    assert Selector.parse(str(selector)) == selector == Selector.from_manifest(selector.to_manifest())


@pytest.mark.parametrize(
    "text", ["a=b,", "=b", "a b", "a in (b", "a in (b c)", "a=b=c", "a=$(x)", "é", "a=b\nc"]
)
def test_bad_syntax_shows_the_right_one(text):
    with pytest.raises(ValueError, match="key=value"):
        Selector.parse(text)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ({"key": "a", "operator": "In"}, "at least one value"),
        ({"key": "a", "operator": "Exists", "values": ["b"]}, "takes no values"),
        ({"key": "a", "operator": "Gt", "values": ["b"]}, "whole number"),
        ({"key": "a", "operator": "in", "values": ["b"]}, "not one of"),
        ({"operator": "Exists"}, "needs a key"),
    ],
)
def test_bad_expressions(expression, problem):
    with pytest.raises(ValueError, match=problem):
        Selector.from_manifest({"matchExpressions": [expression]})


def test_a_long_selector_is_refused():
    with pytest.raises(ValueError, match="at most 4096"):
        Selector.parse("a," * 5000)


def test_absent_and_empty_mean_what_they_do_in_kubernetes():
    assert Selector.from_manifest({}).matches(LABELS)
    assert not Selector.from_manifest(None).matches(LABELS)
    assert NodeRule.from_manifest(None).matches("n", LABELS)
    assert not NodeRule.from_manifest({"nodeSelectorTerms": [{}]}).matches("n", LABELS)


def test_node_terms_are_alternatives_and_may_name_the_node():
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    by_label = Selector.parse("env=dev").to_manifest()
    rule = NodeRule.from_manifest({"nodeSelectorTerms": [by_name, by_label]})
    assert rule.matches("n1", {}) and rule.matches("n2", {"env": "dev"}) and not rule.matches("n2", LABELS)


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "operator": "Exists"}, True),
        ({"key": "gpu", "value": "yes", "effect": "NoSchedule"}, True),
        ({"key": "gpu"}, False),
        ({"key": "gpu", "value": "yes", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_tolerations(toleration, tolerates):
    taints = [ParsedTaint("hint", effect="PreferNoSchedule"), ParsedTaint("gpu", "yes")]
    assert (untolerated(taints, (ParsedToleration.from_manifest(toleration),)) is None) is tolerates

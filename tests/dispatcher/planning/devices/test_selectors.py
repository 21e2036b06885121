import random

import pytest

from dispatcher.planning.devices.cel_syntax import Unjudgeable
from dispatcher.planning.devices.selectors import selected, view_of
from tests.devices import OWN, device, resource_slice
from tests.dispatcher.planning.devices.builders import record

MEMORY = "device.capacity['gpu.nvidia.com'].memory"
SLICE = resource_slice(
    "n",
    [
        device("h100", index=0, example__fast=True),
        device("a100", "40960Mi", "8.0.0", productName="NVIDIA A100-SXM4-40GB", index=1),
        device("mig", "4864Mi", "8.0.0-rc.2+b7", type="mig", profile="1g.5gb", index=2),
    ],
)
DEVICES = record(SLICE)


def matches(expression, among=DEVICES.everything):
    mask = selected(expression, view_of(expression, DEVICES), among)
    return " ".join(name for n, name in enumerate(DEVICES.devices) if mask >> n & 1)


CASES = [
    ("device.driver == 'gpu.nvidia.com'", "h100 a100 mig"),
    (f'device.driver == "other" && {OWN}.absent == 1', ""),
    (f"{OWN}.type == 'gpu' // Not a partition.\n && {OWN}['index'] > 0", "a100"),
    (f"{OWN}.productName.lowerAscii().matches('^.*a100.*$')", "a100"),
    (f"{OWN}.productName.matches('(?i)(?:a|b)[0-9]{{3}}-sxm')", "a100"),
    (f"{OWN}.productName.split(' ')[1].startsWith('A')", "a100"),
    (f"{OWN}.index in [0, 2]", "h100 mig"),
    (f"['A100', 'B200'].exists(model, {OWN}.productName.contains(model))", "a100"),
    (f"{OWN}.exists(name, name == 'pro' || name.endsWith('file'))", "mig"),
    (f"has({OWN}.profile) && {OWN}.profile == '1g.5gb'", "mig"),
    (f"'profile' in {OWN}", "mig"),
    (f"{OWN}.?profile.orValue('whole') == 'whole'", "h100 a100"),
    ("device.attributes[?'example.com'].?fast.hasValue()", "h100"),
    ("has(device.attributes['example.com'].fast)", "h100"),
    ("has(device.attributes['unknown.com'].fast)", ""),
    ("'example.com' in device.attributes", "h100"),
    (f"cel.bind(gpu, {OWN}, cel.bind(n, gpu.index, n < 2 && gpu.type in ['gpu', 'x']))", "h100 a100"),
    (f"{MEMORY}.compareTo(quantity('40Gi')) >= 0", "h100 a100"),
    (f"{MEMORY} == quantity('40Gi')", "a100"),
    (f"{MEMORY}.isGreaterThan(quantity('43G'))", "h100"),
    (f"{MEMORY}.isLessThan(quantity('4Gi').add(quantity('1Gi')))", "mig"),
    (f"{MEMORY}.asInteger() == 85899345920", "h100"),
    (f"{OWN}.cudaComputeCapability.isGreaterThan(semver('8.0.0-rc.10'))", "h100 a100"),
    (f"{OWN}.cudaComputeCapability.compareTo(semver('v8', true)) == 0", "a100"),
    (f"{OWN}.cudaComputeCapability == semver('8.0.0-rc.2')", "mig"),
    (f"{OWN}.cudaComputeCapability.major() >= 9 && !isSemver('9.0')", "h100"),
]
"""The sandbox's tests put these to a real scheduler too."""


@pytest.mark.parametrize(("expression", "expected"), CASES)
def test_it_selects_what_kubernetes_would(expression, expected):
    assert matches(expression) == expected


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        (f"{OWN}.profile == '1g.5gb'", "has no 'profile'"),
        (f"{OWN}.index", "neither true nor false"),
        (f"{MEMORY}.isLessThan(semver('1.0.0'))", "it fails"),
        (f"{MEMORY} == quantity('lots')", "it fails"),
        ("nothing == 1", "it fails"),
        ("device.driver ==", "isn't valid CEL"),
        ("device.driver == 'x", "isn't CEL from"),
        ("(true]", "brackets"),
        ("url('http://a').getHost() == 'a'", r"calls url\(\)"),
        ("cel.bind(a, device.driver, cel.bind(b, a + a, b + b == ''))", "any size"),
        ("cel.bind(a, [1], cel.bind(b, [a, a], b == b))", "more than constants"),
        (f"{OWN}.all(a, {OWN}.all(b, {OWN}.all(c, true)))", "too long"),
        ("device.driver.matches('(a{900}){900}')", "too long"),
        ("device.driver.matches('a{ 0000000009000 }')", "too long"),
        ("device.driver.matches('(?i)[ -\U0010ffff]')", "plain ASCII"),
        ("device.driver.matches('(?i)[[^a]]')", "ignores case"),
        ("device.driver.matches(device.driver)", "not a constant"),
        ("(" * 20 + "true" + ")" * 20, "nested"),
        (" || ".join(["true"] * 300), "more than 400"),
    ],
)
def test_what_fails_or_could_take_long_is_refused_with_its_reason(expression, why):
    with pytest.raises(Unjudgeable, match=why):
        matches(expression)


def test_a_failure_counts_only_on_devices_that_earlier_selectors_let_through():
    assert matches(f"{OWN}.profile == '1g.5gb'", among=0b100) == "mig"


def test_any_text_is_judged_or_refused():
    parts = [OWN, MEMORY, "cel.bind(a,", "a", "1", "'x'", "true", ".size()", ".all(a,", "quantity(", "é"]
    parts += [".?", "[?", "==", "&&", "in", ".type", ".value()", *"()[]{},.?:+-!<"]
    choose, judged = random.Random(1), 0
    for _ in range(3000):
        try:
            matches(" ".join(choose.choices(parts, k=choose.randint(0, 7))))
            judged += 1
        except Unjudgeable:
            pass
    assert judged

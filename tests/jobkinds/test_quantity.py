import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobkinds.quantity import format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("name", "quantity", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", "1.1", 1100),
        ("cpu", ".5", 500),
        ("cpu", "100u", 1),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "4G", 4 * 10**9),
        ("memory", "129e6", 129 * 10**6),
        ("memory", "1E", 10**18),
        ("memory", "512m", 1),
        ("nvidia.com/gpu", "8", 8),
    ],
)
def test_parses(name, quantity, amount):
    assert parse_quantity(name, quantity) == amount


@pytest.mark.parametrize(
    "quantity",
    [
        "",
        "4GB",
        "4gi",
        "1K",
        "1 Gi",
        "Gi",
        "-1",
        "1e99",
        "1e999999999",
        "9" * 99,
        "٣",
        float("nan"),
        True,
        [],
    ],
)
def test_refuses(quantity):
    with pytest.raises(ValueError):
        parse_quantity("memory", quantity)


@pytest.mark.parametrize(
    ("name", "amount", "text"),
    [
        ("cpu", 2000, "2"),
        ("cpu", 1500, "1500m"),
        ("memory", 0, "0"),
        ("memory", 1408 * 2**20, "1408Mi"),
        ("memory", 10**9, "1G"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_formats(name, amount, text):
    assert format_quantity(name, amount) == text


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(0, 2**20), st.sampled_from([1, 10**6, 2**30]))
def test_formatting_loses_nothing(name, count, unit):
    assert parse_quantity(name, format_quantity(name, count * unit)) == count * unit

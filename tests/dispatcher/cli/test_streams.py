"""What `exec` and `port-forward` settle before they ask the hub."""

import pytest

from dispatcher.cli.streams import parse_ports
from tests.commands import dispatcher

NO_HUB = "--kubeconfig", "/absent"


@pytest.mark.parametrize(
    ("text", "ports"), [("80", (80, 80)), ("1:65535", (1, 65535)), (":80", (0, 80)), ("0:80", (0, 80))]
)
def test_ports_are_written_as_for_kubectl(text, ports):
    assert parse_ports(text) == ports


@pytest.mark.parametrize(
    "text", ["", "0", "80:0", "80:", "65536", "65536:80", "http", "٨٠", "1:example.com:80"]
)
def test_anything_else_is_named(text):
    assert f"{text!r} is not [LOCAL:]PORT" in dispatcher(*NO_HUB, "port-forward", "a", text, code=2).err


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["port-forward", "a", *range(1, 34)], 2, "at most 32 ports"),
        (["exec", "a"], 2, "Missing argument"),
        (["exec", "a", "--", "echo", "x" * 2**15], 1, "longer than 32 KiB"),
        (["exec", "a", "--", "cat", "caf\udce9"], 1, "isn't valid UTF-8"),
        (["exec", "a", "-t", "--", "sh"], 1, "it gets no terminal"),
        (["run", "--listen-streams", ":8443"], 2, "go together"),
    ],
)
def test_bad_arguments(arguments, code, words):
    assert words in dispatcher(*NO_HUB, *arguments, code=code).err


def test_a_closed_input_is_never_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "a standard stream is closed" in dispatcher(*NO_HUB, "exec", "a", "-i", "--", "cat", code=1).err

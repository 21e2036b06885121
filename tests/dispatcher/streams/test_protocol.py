import json

import pytest

from dispatcher.streams import protocol
from dispatcher.streams.protocol import EXEC, StreamRequest, command_result, failure_frame

UNREADABLE = "the member ended the command with a status that can't be read"


def exited(code):
    causes = [{"reason": "Other", "message": "x"}, {"reason": "ExitCode", "message": code}]
    return {"status": "Failure", "message": "non-zero", "details": {"causes": causes}}


@pytest.mark.parametrize(
    ("status", "result"),
    [
        ({"metadata": {}, "status": "Success"}, 0),
        (exited("137"), 137),
        (exited("0"), "non-zero"),
        ({"status": "Failure", "message": "no such file", "details": {"causes": [{}]}}, "no such file"),
        (exited("many"), UNREADABLE),
        ({"status": "Failure"}, UNREADABLE),
        ([], UNREADABLE),
    ],
)
def test_only_a_status_of_success_is_exit_code_0(status, result):
    assert command_result(json.dumps(status).encode()) == result


def test_the_controllers_own_endings_read_as_a_kubelets():
    last = failure_frame(EXEC, "idle")
    assert (last[0], command_result(last[1:])) == (protocol.STATUS, "idle")
    assert command_result(b"\xff") == UNREADABLE


def test_any_command_stays_one_header_of_plain_text():
    request = StreamRequest(ticket="t", command=("sh", "", "a\r\nHost: b", "\x7f\x1b", "訓練 🙂&tty=true"))
    assert request.header.isascii() and request.header.isprintable()
    assert StreamRequest.model_validate_json(request.header) == request

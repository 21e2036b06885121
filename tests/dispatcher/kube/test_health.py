import asyncio

import pytest

from dispatcher.kube.health import log_loop_error

CLOSED = RuntimeError("unable to perform operation on <TCPTransport closed=True>; the handler is closed")


@pytest.mark.parametrize(
    ("context", "logged"),
    [
        ({"transport": "tcp", "exception": CLOSED}, False),
        ({"transport": "tcp", "exception": KeyError("ours")}, True),
        ({"exception": CLOSED}, True),
    ],
)
async def test_only_a_reset_connection_is_kept_out_of_the_log(context, logged, caplog):
    log_loop_error(asyncio.get_running_loop(), {"message": "Fatal error", **context})
    assert ("Fatal error" in caplog.text) is logged

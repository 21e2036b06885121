"""`exec` and `port-forward`, from the command through the hub's proxy to real containers."""

import asyncio
import fcntl
import os
import pty
import random
import re
import select
import shlex
import signal
import socket
import struct
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest

from dispatcher.api import names
from dispatcher.kube.resource import EVENT, ROLE_BINDING
from dispatcher.setup.admission import deny_policy
from dispatcher.setup.applying import apply_all, delete_all
from dispatcher.streams.protocol import EXEC, PORT_FORWARD, V4, StreamRefused, StreamRequest, command_result
from tests.commands import findings
from tests.jobs import pytorch
from tests.real import EAST, running
from tests.streams import (
    SERVE,
    command_line,
    debugger,
    forwarding,
    members_with_streams,
    started,
    streams_to,
)
from tests.waiting import eventually
from tools.generated import ROOT

pytestmark = pytest.mark.real

CONFIRM_SECONDS = 4
DATA = random.Random(0).randbytes(3 * 2**20)


@pytest.fixture(scope="module")
def flags(installed):
    flags = installed.route_streams()
    with members_with_streams(installed, *installed.members):
        yield flags


class Engineer:
    """Has the role of a debugger, and a training of two pods that each serve a page."""

    def __init__(self, user, controller, flags, folder, **settings):
        self.restart = partial(
            controller.start, *flags, streams={"confirmSeconds": CONFIRM_SECONDS} | settings
        )
        self.restart()
        self._user, self._controller, self._folder = user, controller, folder
        self.job = user.submit(running(pytorch(workers=1, gpus=1, clusters=EAST), SERVE))
        self.kubeconfig = debugger(user, folder)
        self.command = partial(command_line, self.kubeconfig, user.namespace)
        user.reaches(self.job, "Running")

    def run(self, *arguments, code=0, stdin=b""):
        done = subprocess.run(
            self.command("exec", "train", *arguments), input=stdin, capture_output=True, timeout=60
        )
        assert code in (None, done.returncode), done.stderr
        return done

    @contextmanager
    def cat(self):
        """A command that has been seen to echo."""
        with started(self.command("exec", "train", "-i", "--", "cat"), bufsize=0) as process:
            process.stdin.write(b"here\n")
            assert process.stdout.readline() == b"here\n", process.stderr.read()
            yield process

    def forward(self, *arguments):
        return forwarding(self.command("port-forward", "train", *arguments), self._folder / "forward.log")

    def open_streams_are(self, count):
        eventually(lambda: f"fleet_dispatcher_streams {count}" in self._controller.gauges())


def ending(process):
    """What a command says as it fails."""
    assert process.wait(60) == 1
    return process.stderr.read().decode()


async def first_data(stream):
    while not (message := await stream.receive())[1:]:
        pass
    return message


class Terminal:
    def __init__(self):
        self.ours, self.theirs = pty.openpty()
        self._seen = b""

    def resize(self, rows, columns):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def is_raw(self):
        return not termios.tcgetattr(self.theirs)[3] & termios.ICANON

    def shows(self, text, typed=""):
        """Types again until it does, since a change of size travels beside the keys."""

        def shown():
            os.write(self.ours, typed.encode())
            while select.select([self.ours], [], [], 0.1)[0]:
                self._seen += os.read(self.ours, 4096)
            assert text.encode() in self._seen, self._seen
            return True

        eventually(shown)


@contextmanager
def shell(engineer):
    terminal = Terminal()
    terminal.resize(31, 97)
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs)
    try:
        with started(engineer.command("exec", "train", "-it", "--", "sh"), **ends) as process:
            eventually(lambda: terminal.is_raw)
            yield terminal, process
    finally:
        os.close(terminal.ours)
        os.close(terminal.theirs)


def follow_the_runbook_for_a_hung_job(me, namespace, monkeypatch):
    tools = (
        "for tool in nvidia-smi py-spy; do printf '#!/bin/sh\\necho $0 $* on $HOSTNAME' > /bin/$tool; done"
    )
    me.run(
        "--role",
        "worker",
        "-c",
        "pytorch",
        "--",
        "sh",
        "-c",
        f"{tools}; chmod +x /bin/nvidia-smi /bin/py-spy",
    )
    values = {
        "JOB": "pytorchjob/train",
        "NAMESPACE": namespace,
        "ROLE": "Worker",
        "INDEX": "0",
        "PID": "1",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    lines = re.findall(
        r"^dispatcher (exec .*)", (ROOT / "docs/runbooks/job-hangs.md").read_text(), re.MULTILINE
    )
    commands = (me.command(*map(os.path.expandvars, shlex.split(line, comments=True))) for line in lines)
    gpus, processes, stack = (subprocess.check_output(each, text=True, timeout=60) for each in commands)
    assert (gpus, stack) == (
        "/bin/nvidia-smi on train-worker-0\n",
        "/bin/py-spy dump --pid 1 on train-worker-0\n",
    )
    assert "httpd" in processes


def test_a_shell_and_a_page_before_and_after_a_failover(user, controller, flags, tmp_path, monkeypatch):
    me = Engineer(user, controller, flags, tmp_path)
    assert findings(user)["hub", "streams"]["result"] == "ok"

    with me.forward(":8080", ":9") as forward:
        assert eventually(forward.fetch) == b"train-master-0 1\n"
        assert forward.fetch(port=9) is None
        forward.says("a connection to port 9 failed: nothing in the pod listens there")

        both = "tee /tmp/data; echo $0 >&2; exit 7"
        done = me.run("-i", "--", "sh", "-c", both, "hunter2 & -n", stdin=DATA, code=7)
        assert done.stdout == DATA
        assert done.stderr == b"hunter2 & -n\ncommand terminated with exit code 7\n"
        assert forward.fetch("/data") == DATA
        with ThreadPoolExecutor(20) as pool:
            assert set(pool.map(forward.fetch, ["/"] * 40)) == {b"train-master-0 1\n"}
        with socket.create_connection(("127.0.0.1", forward.ports[8080])) as half_closed:
            half_closed.sendall(b"GET /data HTTP/1.0\r\n\r\n")
            half_closed.shutdown(socket.SHUT_WR)
            assert half_closed.makefile("rb").read().endswith(DATA)
        follow_the_runbook_for_a_hung_job(me, user.namespace, monkeypatch)
        assert me.run("--", "absent", code=1).stderr.startswith(b'error: exec: "absent": executable file not')

        with shell(me) as (terminal, process):
            terminal.shows("31 97", typed="stty size\r")
            terminal.resize(40, 120)
            process.send_signal(signal.SIGWINCH)
            terminal.shows("40 120", typed="stty size\r")
            os.write(terminal.ours, b"sh -c 'echo $((6 * 7)) began; sleep 1000'\r")
            terminal.shows("42 began")
            terminal.shows("master-0 in 1", typed="\x03echo $HOSTNAME in $DISPATCHER_ATTEMPT\r")

            user.edit(me.job, {"metadata": {"annotations": {f"{names.GROUP}/clusters": None}}})
            user.fleet.reclaim("east", user.node_of("east", "train-master-0"), 0)
            assert process.wait(60) and not terminal.is_raw

        moved_to = user.reaches(me.job, "Running", attempt=2).cluster
        forward.says(f"connections go to train-master-0 on {moved_to}, attempt 2")
        assert eventually(forward.fetch) == b"train-master-0 2\n"
        with shell(me) as (terminal, process):
            terminal.shows("master-0 in 2", typed="echo $HOSTNAME in $DISPATCHER_ATTEMPT\r")
            os.write(terminal.ours, b"exit 3\r")
            assert process.wait(60) == 3 and not terminal.is_raw

        me.run("--", "touch", "/tmp/done", code=None)  # The container may end first.
        assert forward.process.wait(60) == 0
        forward.says("is over: it has Succeeded")

    who = f"system:serviceaccount:{user.namespace}:debugger"
    uses = [each for each in user.events(me.job) if each["reason"] in ("Exec", "PortForward")]
    assert all(each["firstTimestamp"] for each in uses)
    assert sorted(each["message"].removeprefix(f"{who} ") for each in uses) == sorted(
        [
            *(f"forwarded port {port} of train-master-0 on east, attempt 1" for port in (8080, 9)),
            f"forwarded port 8080 of train-master-0 on {moved_to}, attempt 2",
            *["ran a command in the container pytorch of train-worker-0 on east, attempt 1"] * 4,
            *["ran a command in the container pytorch of train-master-0 on east, attempt 1"] * 3,
            *[f"ran a command in the container pytorch of train-master-0 on {moved_to}, attempt 2"] * 2,
        ]
    )
    assert "hunter2" not in controller.log.read_text()


def test_a_request_works_once_and_only_while_its_right_lasts(user, controller, flags, tmp_path):
    me = Engineer(user, controller, flags, tmp_path)

    def opened(streams, ticket, **what):
        async def open_once():
            async with streams.open(StreamRequest(ticket=ticket, **what)):
                return "opened"

        try:
            return asyncio.run(open_once())
        except StreamRefused as refusal:
            return str(refusal)

    def tickets(streams, count=1):
        return asyncio.run(streams.ask(tickets=count)).tickets

    commands, ports = (streams_to(me.job, me.kubeconfig, kind, ports=[8080]) for kind in (EXEC, PORT_FORWARD))
    (first, late), issued = tickets(commands, 2), time.monotonic()
    assert opened(commands, first, command=["true"]) == "opened"
    assert opened(commands, first, command=["true"]) == "the request's ticket has been used already"
    eventually(lambda: time.monotonic() > issued + CONFIRM_SECONDS)
    assert opened(commands, late, command=["true"]) == "the request is stale: a ticket is good for 4 s"
    for what in ({"port": 22}, {"command": ["true"]}):
        assert "only for the ports that were asked for" in opened(ports, *tickets(ports), **what)

    async def as_on_an_older_member():
        older = streams_to(me.job, me.kubeconfig, replace(EXEC, protocols=(V4,)))
        [ticket] = (await older.ask(tickets=1)).tickets
        async with older.open(StreamRequest(ticket=ticket, command=["false"])) as stream:
            return stream.protocol, command_result((await first_data(stream))[1:])

    assert asyncio.run(as_on_an_older_member()) == (V4, 1)

    ours = {"expression": f"request.namespace != '{user.namespace}'", "message": "no Events here"}
    apply_all(user.hub, no_events := deny_policy(user.namespace, EVENT, ["CREATE"], ours))
    try:
        unrecorded = "each use must be recorded, and the hub takes no Event"
        eventually(lambda: unrecorded in opened(commands, *tickets(commands), command=["true"]))
    finally:
        delete_all(user.hub, no_events)
    eventually(lambda: opened(commands, *tickets(commands), command=["true"]) == "opened")

    async def without_confirming():
        """As a client would that ignores the loss of its right."""
        async with commands.open(StreamRequest(ticket=kept, command=["sleep", "1000"])) as stream:
            await asyncio.to_thread(user.hub.delete, ROLE_BINDING, "debugger-streams", user.namespace)
            return await first_data(stream)

    with me.cat() as cat, me.forward(":8080") as forward:
        [kept] = tickets(commands)
        assert b"stopped confirming its right" in asyncio.run(without_confirming())
        assert "`exec` needs the right to create jobs/exec" in ending(cat)
        assert forward.process.wait(60) == 1
        forward.says("`port-forward` needs the right to create jobs/portforward")
    assert b"needs the right" in me.run("--", "true", code=1).stderr
    me.open_streams_are(0)

    me.command = partial(command_line, user.fleet.kubeconfig(), user.namespace)
    with me.cat() as cat:
        user.set_member("east", streams=False)
        try:
            assert "off for the member east" in ending(cat)
        finally:
            user.set_member("east", streams=True)
    with me.cat() as cat:
        user.fleet.cut("east")
        assert ending(cat) == "error: east doesn't answer\n"


def test_limits_back_pressure_and_restarts(user, controller, flags, tmp_path):
    me = Engineer(user, controller, flags, tmp_path, perNamespace=2, bytesPerSecond=2**30)

    with me.forward(":8080") as forward, ThreadPoolExecutor() as pool:
        with me.cat() as first, me.cat():
            assert b"has 2 open streams, which is the most" in me.run("--", "true", code=1).stderr
            queued = pool.submit(forward.fetch)
            first.kill()
            assert queued.result(60) == b"train-master-0 1\n"
        me.open_streams_are(0)

        megabyte = "head -c 1000000 /dev/zero; echo $((n += 1)) > /tmp/written"
        flood = f"until [ -e /tmp/stop ]; do {megabyte}; done; echo $n >&2; exit 5"
        with started(me.command("exec", "train", "--", "sh", "-c", flood)) as unread:
            me.open_streams_are(1)  # Before the fetches compete for the two places.
            marks = []

            def has_stalled():
                marks.append(forward.fetch("/written"))
                return marks[-1] and marks[-10:] == [marks[-1]] * 10

            eventually(has_stalled, timeout=60)
            me.open_streams_are(1)
            me.run("--", "touch", "/tmp/stop")
            output, count = unread.communicate(timeout=60)
            assert (len(output), unread.returncode) == (int(count.split()[0]) * 1_000_000, 5)

        me.open_streams_are(0)
        with me.cat() as cat:
            controller.stop()
            assert ending(cat) == "error: the hub's controller is restarting\n"
        me.restart()
        assert eventually(forward.fetch) == b"train-master-0 1\n"
        with me.cat() as cat, socket.create_connection(("127.0.0.1", forward.ports[8080])) as quiet:
            me.open_streams_are(2)
            controller.kill()
            assert "was lost, as happens when its controller restarts" in ending(cat)
            assert quiet.recv(1) == b""

    controller.start(*flags, streams={"idleSeconds": 1})
    user.member_is("east", "Connected")
    assert me.run("--", "sleep", "1000", code=1).stderr.startswith(b"error: the stream was idle for 1 s")

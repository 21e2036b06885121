"""Which members' kubeconfigs are accepted, and that they can be changed under a running controller."""

import base64
import json
import sys

import pytest
import yaml

from dispatcher.api import names
from dispatcher.api.settings import ExecPlugin
from dispatcher.controllers.members.credentials import validate_kubeconfig
from dispatcher.kube.errors import BadKubeconfig
from dispatcher.kube.kubeconfig import Credentials, single_context
from dispatcher.kube.resource import SECRET
from tests.jobs import batch

SERVER = "https://east.fleet.example"
ALLOWED = [
    ExecPlugin(
        command="login",
        args=("token", "--cluster", "*", "--role", "arn:*:role/*"),
        env={"REGION": "*"},
        servers=("https://*.fleet.example",),
    ),
    ExecPlugin(command="login", servers=(SERVER,)),
]
ARGS = ["token", "--cluster", "east-1", "--role", "arn:123:role/fleet"]


def encoded(user, **cluster):
    fields = {"server": SERVER} | {key.replace("_", "-"): value for key, value in cluster.items()}
    return base64.b64encode(yaml.safe_dump(single_context("east", fields, user)).encode()).decode()


def plugin(command="login", args=ARGS, **env):
    variables = [{"name": name, "value": value} for name, value in env.items()]
    return {"exec": {"command": command, "args": args, "env": variables}}


@pytest.mark.parametrize(
    "secret",
    [
        encoded({"token": "hush"}),
        encoded({"token": "hush"}, proxy_url="http://proxy.example:3128"),
        encoded({"client-certificate-data": "YQ==", "client-key-data": "Yg=="}),
        encoded(plugin(REGION="eu-west-1")),
        encoded(plugin(args=None)),
    ],
)
def test_embedded_credentials_and_allowed_plugins_pass(secret):
    credentials = Credentials(validate_kubeconfig(secret, ALLOWED))
    assert credentials.server == SERVER
    assert credentials.user.get("exec", {"interactiveMode": "Never"})["interactiveMode"] == "Never"


REFUSED = [
    ("missing", None),
    ("valid kubeconfig", base64.b64encode(b"token: hush: [").decode()),
    ("valid kubeconfig", encoded({"exec": "login hush"})),
    ("valid kubeconfig", encoded(plugin(args=[1, 2, 3, 4, 5]))),
    ("valid kubeconfig", encoded({1: "hush", "tokenFile": "token"})),
    ("tokenFile", encoded({"tokenFile": "token"})),
    ("client-certificate, client-key", encoded({"client-certificate": "a.crt", "client-key": "a.key"})),
    ("certificate-authority;", encoded({"token": "hush"}, certificate_authority="ca.crt")),
    ("auth-provider", encoded({"auth-provider": {"name": "gcp", "config": {"cmd-path": "login"}}})),
    ("https://", encoded({"token": "hush"}, server="http://east.fleet.example")),
    ("no user", encoded({"token": "t"}, server="https://me:hush@east.fleet.example")),
    ("proxy-url must", encoded({"token": "hush"}, proxy_url="socks5://proxy.example")),
    ("not in the setting", encoded(plugin("other"))),
    ("not in the setting", encoded(plugin("./login"))),
    ("arguments", encoded(plugin(args=[*ARGS, "--hush"]))),
    ("arguments", encoded(plugin(args=[*ARGS[:2], "--debug", *ARGS[3:]]))),
    ("arguments", encoded(plugin(args=[*ARGS[:2], "file://token", *ARGS[3:]]))),
    ("arguments", encoded(plugin(args=[*ARGS[:2], "east\n", *ARGS[3:]]))),
    ("value of PATH", encoded(plugin(PATH="hush"))),
    ("value of REGION", encoded(plugin(REGION="../hush"))),
    ("for a server", encoded(plugin(), server="https://other.example")),
    ("for a server", encoded(plugin(), server="https://other.example/east.fleet.example")),
    ("may not use proxy-url", encoded(plugin(), proxy_url="http://proxy.example")),
    ("may not use insecure", encoded(plugin(), insecure_skip_tls_verify=True)),
]


@pytest.mark.parametrize(("words", "secret"), REFUSED, ids=[words for words, _ in REFUSED])
def test_the_rest_is_refused_with_its_cause_and_without_its_secrets(words, secret):
    with pytest.raises(BadKubeconfig, match=words) as refusal:
        validate_kubeconfig(secret, ALLOWED)
    assert "hush" not in str(refusal.value)


def test_credentials_change_under_a_running_job_without_a_restart(user, controller, tmp_path):
    where = SECRET, "member-east", names.SYSTEM_NAMESPACE
    original = user.hub.get(*where)["data"]["kubeconfig"]
    good = Credentials(yaml.safe_load(base64.b64decode(original)))
    script, ran = tmp_path / "login", tmp_path / "ran"
    script.write_text(f"#!/bin/sh\ntouch {ran}\necho '{json.dumps({'status': good.user})}'\n")
    script.chmod(0o700)
    controller.start(execPlugins=[{"command": str(script), "args": ["*"], "servers": [good.server]}])
    process, job = controller.process, user.submit(batch(clusters=f"{names.CLUSTER}=east"))
    user.reaches(job, "Running")
    pods = {pod["metadata"]["uid"] for pod in user.pods(job, "east")}

    def store(secret):
        user.hub.patch(*where, {"data": {"kubeconfig": secret}})

    try:
        store(encoded(plugin(sys.executable, ["-c", f"open({str(ran)!r}, 'w')"]), **good.cluster))
        assert "execPlugins" in user.member_is("east", "BadCredentials")["conditions"][0]["message"]
        assert not ran.exists()
        store(encoded(plugin(str(script), ["east"]), **good.cluster))
        user.member_is("east", "Connected")
        assert ran.exists()
        store(encoded({"token": "revoked-hush"}, **good.cluster))
        user.member_is("east", "BadCredentials")
    finally:
        store(original)
    user.member_is("east", "Connected")

    user.reaches(user.submit(batch("later", clusters=f"{names.CLUSTER}=east")), "Running")
    user.reaches(job, "Running", attempt=1)
    assert {pod["metadata"]["uid"] for pod in user.pods(job, "east")} == pods
    assert process.poll() is None
    log = controller.log.read_text()
    assert "hush" not in log and good.user["token"] not in log

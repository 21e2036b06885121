import os
import subprocess
import sys

import pytest
import yaml

from dispatcher.kube.errors import BadKubeconfig, Unauthorized
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig, single_context


def config(name, **user):
    return single_context(name, {"server": "https://127.0.0.1:1/"}, user, namespace=f"{name}-team")


def test_files_merge_as_in_kubectl(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("from-file\r\n")
    (tmp_path / "a").write_text(yaml.safe_dump(config("a", tokenFile="token")))
    (tmp_path / "b").write_text(yaml.safe_dump(config("b")))
    (tmp_path / "empty").touch()
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("absent", "empty", "a", "b"))
    )
    first = Credentials(read_kubeconfig())
    first.refresh()
    assert (first.namespace, first.headers["Authorization"]) == ("a-team", "Bearer from-file")
    assert Credentials(read_kubeconfig(), "b").namespace == "b-team"
    with pytest.raises(BadKubeconfig, match="no context 'c'; it has: a, b"):
        Credentials(read_kubeconfig(), "c")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    file = tmp_path / "config"
    file.write_text(yaml.safe_dump(config("a", token="t")), encoding=encoding, newline="\r\n")
    assert Credentials(read_kubeconfig(file)).user == {"token": "t"}


@pytest.mark.parametrize(
    "text", ["token: hunter2: [", "hunter2", "users: [hunter2]", "users: [{user: hunter2}]"]
)
def test_a_broken_file_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(BadKubeconfig, match="config is not a valid kubeconfig") as refused:
        read_kubeconfig(tmp_path / "config")
    assert "hunter2" not in repr(refused.value)


@pytest.mark.parametrize(
    ("command", "words"),
    [("false", "exited with status 1"), ("true", "printed no credential"), ("absent", "can't be run")],
)
def test_a_failed_plugin_says_why(command, words):
    with pytest.raises(Unauthorized, match=f"plug-in {command} {words}"):
        Credentials(config("a", exec={"command": command})).refresh()


def test_importing_the_clients_does_not_load_the_kubernetes_package():
    check = "import sys, dispatcher.kube.api, dispatcher.kube.blocking; sys.exit('kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0

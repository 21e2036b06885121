"""Acting on the sandbox's hub as a ServiceAccount."""

import yaml

from dispatcher.kube.decoding import parse
from dispatcher.kube.kubeconfig import Credentials, read_kubeconfig, single_context
from dispatcher.kube.resource import SERVICE_ACCOUNT


def account_kubeconfig(fleet, namespace, account, folder):
    path = SERVICE_ACCOUNT.path(namespace, account, "token")
    token = parse(fleet.api().request("POST", path, body={"spec": {}}))["status"]["token"]
    cluster = Credentials(read_kubeconfig(fleet.kubeconfig())).cluster
    file = folder / f"{account}.kubeconfig"
    file.write_text(yaml.safe_dump(single_context("hub", cluster, {"token": token}, namespace)))
    return file

"""The chart without a cluster."""

import json
import re
from copy import deepcopy
from importlib.metadata import version

import pytest
import yaml

from dispatcher import telemetry
from dispatcher.api import names
from dispatcher.api.settings import Settings
from dispatcher.setup.user_policy import user_policy
from tests.helm import helm, rendered, template
from tools.generated import CHART, ROOT, files

ON = {"enabled": True}
GROUP = [{"kind": "Group", "name": "people"}]
PLUGIN = {
    "command": "aws",
    "args": ["eks", "*"],
    "env": {"AWS_REGION": "*"},
    "servers": ["https://*.example"],
}
EVERYTHING = {
    "image": {"repository": "example.com/dispatcher", "tag": "1", "pullSecrets": ["pull"]},
    "settings": {"retentionSeconds": 2_592_000, "execPlugins": [PLUGIN]},
    "distribution": ON,
    "streams": ON,
    "debuggers": {"team-b": GROUP},
    "skipCrds": ["tfjobs.kubeflow.org"],
    "viewers": GROUP,
    "operators": GROUP,
    "submitters": {"team-a": GROUP},
    "submitForOthers": ["group:pipelines", 'a "b" <c>'],
    "monitoring": {
        "serviceMonitor": ON | {"labels": {"release": "prometheus"}},
        "prometheusRule": ON,
        "dashboard": ON,
        "otlpEndpoint": "http://collector.example:4318",
    },
    "env": [{"name": "HTTPS_PROXY", "value": "http://proxy.example"}],
    "nodeSelector": {"pool": "system"},
}


@pytest.fixture(scope="module")
def full():
    return rendered(**EVERYTHING)


def alerts(manifests):
    return manifests["PrometheusRule", "fleet-dispatcher"]["spec"]["groups"][0]["rules"]


def test_the_exempt_accounts_are_written_into_the_users_policy_as_install_writes_them(full):
    def exempt(policy):
        return json.loads(policy["spec"]["variables"][0].pop("expression"))

    ours, key = (
        user_policy(EVERYTHING["submitForOthers"])[0],
        ("ValidatingAdmissionPolicy", names.USER_POLICY),
    )
    charts = deepcopy(full[key])

    assert sorted(exempt(charts)) == exempt(ours) == sorted(EVERYTHING["submitForOthers"])
    assert charts["spec"] == ours["spec"]
    assert exempt(rendered()[key]) == []


def test_the_generated_files_are_current():
    stale = [name for name, text in files().items() if (ROOT / name).read_text(encoding="utf-8") != text]
    assert not stale, "run `make generated`"


def test_it_passes_lint_and_has_the_programs_version():
    helm("lint", "--strict", "--kube-version=1.34.0", ROOT / CHART, values=EVERYTHING)
    assert yaml.safe_load((ROOT / CHART / "Chart.yaml").read_text())["appVersion"] == version(
        "fleet-dispatcher"
    )


def test_a_sync_changes_nothing_and_can_prune_nothing_that_holds_state():
    manifests = rendered()
    assert manifests == rendered()
    assert "helm.sh/hook" not in json.dumps(list(manifests.values())), "Argo CD deletes hooks"
    assert ("ConfigMap", names.IDENTITY_CONFIGMAP) not in manifests
    assert not {kind for kind, _ in manifests} & {"Namespace", "FleetQueue", "Secret", "PrometheusRule"}
    crds = [each for (kind, _), each in manifests.items() if kind == "CustomResourceDefinition"]
    assert {each["metadata"]["annotations"]["helm.sh/resource-policy"] for each in crds} == {"keep"}
    rules = [rule for (kind, _), each in manifests.items() if kind.endswith("Role") for rule in each["rules"]]
    assert rules and "*" not in json.dumps(rules)


def test_values_reach_the_controller(full):
    text = full["ConfigMap", "fleet-dispatcher-settings"]["data"]["settings.yaml"]
    assert Settings.model_validate(yaml.safe_load(text)) == Settings.model_validate(EVERYTHING["settings"])
    pod = full["Deployment", "fleet-dispatcher"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert container["image"] == "example.com/dispatcher:1"
    assert "--listen=*:8080" in container["args"], "a pod's address may be IPv4 or IPv6"
    assert {"OTEL_EXPORTER_OTLP_ENDPOINT", "HTTPS_PROXY"} < {each["name"] for each in container["env"]}
    assert (pod["nodeSelector"], pod["imagePullSecrets"]) == ({"pool": "system"}, [{"name": "pull"}])
    assert full["RoleBinding", "fleet-dispatcher-submitters"]["metadata"]["namespace"] == "team-a"
    assert ("ClusterRoleBinding", "fleet-dispatcher-retention") in full
    assert {"tfjobs.kubeflow.org", "mpijobs.kubeflow.org"} - {name for _, name in full} == {
        "tfjobs.kubeflow.org"
    }

    monitor, service = (full[kind, "fleet-dispatcher"] for kind in ("ServiceMonitor", "Service"))
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_streams_open_one_port_of_the_leader_and_only_when_they_are_on(full):
    [container] = full["Deployment", "fleet-dispatcher"]["spec"]["template"]["spec"]["containers"]
    [port] = full["Service", "fleet-dispatcher-streams"]["spec"]["ports"]
    [number] = (each["containerPort"] for each in container["ports"] if each["name"] == port["targetPort"])
    assert {f"--listen-streams=*:{number}", "--pod=$(POD_NAME)"} < set(container["args"])
    binding = full["RoleBinding", "fleet-dispatcher-debuggers"]
    assert (
        binding["metadata"]["namespace"] == "team-b" and ("ClusterRole", binding["roleRef"]["name"]) in full
    )

    off = json.dumps(list(rendered().values()))
    assert not re.findall(rf"services/proxy|listen-streams|fleet-dispatcher-(?:streams|leader)|{number}", off)


@pytest.mark.parametrize(
    ("values", "word"),
    [
        ({"replica": 3}, "replica"),
        ({"settings": {"leaseSeconds": 1}}, "leaseSeconds"),
        ({"settings": {"execPlugins": [{"command": "aws"}]}}, "servers"),
    ],
)
def test_a_wrong_value_is_named(values, word):
    result = template(values=values, check=False)
    assert result.returncode and word in result.stderr


def test_each_alert_links_to_a_runbook(full):
    for alert in alerts(full):
        assert (ROOT / alert["annotations"]["runbook_url"]).is_file()


def test_alerts_and_the_dashboard_name_only_metrics_and_labels_that_exist(full):
    """tests/dispatcher/test_telemetry.py shows that these tables are what a scrape gives."""
    labels = {name: each.labels for name, each in telemetry.GAUGES.items()}
    labels |= {f"{name}_total": each.labels for name, each in telemetry.COUNTERS.items()}
    labels |= {f"{name}_bucket": f"{each.labels} le" for name, each in telemetry.HISTOGRAMS.items()}
    dashboard = json.loads(full["ConfigMap", "fleet-dispatcher-dashboard"]["data"]["fleet-dispatcher.json"])
    queries = [target for panel in dashboard["panels"] for target in panel["targets"]]
    for query in (each["expr"] for each in (*queries, *alerts(full))):
        metrics = re.findall(rf"{telemetry.PREFIX}(\w+)", query)
        grouped = " ".join(re.findall(r"by \(([^)]*)\)", query)).replace(",", "").split()
        used = {*grouped, *re.findall(r'(\w+)=~?"', query)}
        assert metrics and all(used <= set(labels[metric].split()) for metric in metrics), query

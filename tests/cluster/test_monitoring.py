"""The chart's scrape settings, alerts and dashboard, against a real Prometheus that scrapes the demo."""

import contextlib
import json
import re
from urllib.parse import quote

import pytest
import yaml

from tests.cluster.space import ROOT, Space, kubectl, pod, probe, run, until

OPTIONS = "image.repository=x,metrics.podMonitor=true,metrics.alerts=true,metrics.dashboard=true"


def rendered(kind):
    text = run("helm", "template", "toolfleet", str(ROOT / "charts/toolfleet"), "--set", OPTIONS)
    return [found for found in yaml.safe_load_all(text) if found and found["kind"] == kind]


def job(monitor):
    """What the Prometheus operator makes of a PodMonitor."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    ((label, value),) = monitor["spec"]["selector"]["matchLabels"].items()
    snake = lambda rule: {re.sub("[A-Z]", lambda m: f"_{m[0].lower()}", key): value for key, value in rule.items()}
    return {
        "job_name": monitor["metadata"]["name"],
        "kubernetes_sd_configs": [{"role": "pod", "selectors": [{"role": "pod", "label": f"{label}={value}"}]}],
        "relabel_configs": [
            {
                "source_labels": ["__meta_kubernetes_pod_container_port_name"],
                "regex": endpoint["port"],
                "action": "keep",
            },
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
            *map(snake, endpoint["relabelings"]),
        ],
    }


@pytest.fixture(scope="module")
def prometheus(space):
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["/code/rules"],
        "scrape_configs": list(map(job, rendered("PodMonitor"))),
    }
    files = {"config": json.dumps(config), "rules": json.dumps(rendered("PrometheusRule")[0]["spec"])}
    server = pod("prometheus", "prometheus", "--config.file=/code/config", "--storage.tsdb.path=/tmp/data")
    server["spec"]["containers"][0]["image"] = "prom/prometheus:v2.34.0"
    server["spec"]["securityContext"]["runAsUser"] = 65534
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "test-prometheus"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": "monitoring"}],
    }
    with contextlib.closing(Space(name="monitoring")) as monitoring:
        space.kubectl("apply", "-f", str(ROOT / "examples/inventory"))
        space.apply(probe("stalled", sandbox={"runAsUser": 0}))
        space.patch("mcpserver/inventory", tools=[{"name": "query_db", "cache": "1s"}])
        monitoring.start(
            binding, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": files}, server
        )
        space.ready("agent/clerk")
        api = "/api/v1/namespaces/monitoring/pods/prometheus:9090/proxy/api/v1"
        yield lambda path: json.loads(kubectl("get", "--raw", f"{api}/{path}"))["data"]
        kubectl("delete", "clusterrolebinding", "test-prometheus")


def values(prometheus, query):
    return [sample["value"][1] for sample in prometheus(f"query?query={quote(query)}")["result"]]


def test_every_dashboard_query_has_data(space, prometheus):
    (config_map,) = rendered("ConfigMap")
    panels = json.loads(config_map["data"]["toolfleet.json"])["panels"]
    queries = [
        p["targets"][0]["expr"].replace("$namespace", space.name).replace("$__rate_interval", "1m") for p in panels
    ]

    def all_have_data():
        assert "0" in run("toolfleet", "ask", "-n", space.name, "clerk", "How much Item B is in stock?")
        assert not [query for query in queries if not set(values(prometheus, query)) - {"NaN"}]
        return queries

    until(all_have_data)


def test_the_alerts_name_metrics_that_exist_and_only_the_right_one_is_raised(space, prometheus):
    (group,) = prometheus("rules")["groups"]
    for rule in group["rules"]:
        assert rule["health"] == "ok"
        assert all(values(prometheus, metric) for metric in re.findall(r"toolfleet_\w+", rule["query"]))
    raised = lambda: {(a["labels"]["alertname"], a["labels"].get("name")) for a in prometheus("alerts")["alerts"]}
    until(lambda: raised() == {("ToolfleetStalled", "stalled")})


def test_the_chart_renders_the_same_each_time_and_refuses_unknown_values():
    command = ("helm", "template", "toolfleet", str(ROOT / "charts/toolfleet"), "--set")
    assert run(*command, OPTIONS) == run(*command, OPTIONS)
    assert "allowRot" in run(*command, f"{OPTIONS},sandbox.allowRot=true", check=False).stderr

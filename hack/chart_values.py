"""The chart's values. `values.yaml`, its schema and the reference are generated from here."""

from typing import Annotated, Literal

from pydantic import Field

from toolfleet_api.fields import Duration, FreeForm, Model

Cidr = Annotated[str, Field(pattern=r"^[0-9a-f.:]+/[0-9]{1,3}$")]
Index = Annotated[str, Field(pattern=r"^(https?://[^\s@]+|https?://[^\s@/]+/\S*)?$")]


def _resources(cpu: str, memory: str, most_cpu: str, most_memory: str) -> FreeForm:
    return {"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": most_cpu, "memory": most_memory}}


def _namespace(name: str) -> FreeForm:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


class Image(Model):
    repository: str = ""
    """The image that you built from the Dockerfile. Required."""
    tag: str = ""
    """Its tag. Default: the chart's appVersion."""
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    """When to pull it."""
    pull_secrets: list[str] = []
    """Secrets to pull it with. They must exist in every namespace that has servers or agents."""


class Component(Model):
    replicas: Annotated[int, Field(ge=0)] = 2
    """The number of pods."""
    resources: FreeForm = _resources("50m", "128Mi", "2", "512Mi")
    """CPU and memory."""
    node_selector: dict[str, str] = {}
    """Labels that the nodes must have."""
    tolerations: list[FreeForm] = []
    """Taints that the pods tolerate."""
    priority_class_name: str = ""
    """The pods' priority class."""
    pod_annotations: dict[str, str] = {}
    """Further annotations for the pods."""


class Egress(Component):
    resources: FreeForm = _resources("20m", "48Mi", "1", "256Mi")
    """CPU and memory."""
    private_networks: list[Cidr] = []
    """Private ranges to which a listed host name may resolve, such as your company's. Leave the cluster's out."""
    cluster_networks: list[Cidr] = []
    """The cluster's pod, Service and node ranges, if they are public or lie inside `privateNetworks`."""
    parent_proxy_secret: str = ""
    """A Secret whose key `url` names an HTTP proxy through which to reach public hosts."""
    dns_rule: FreeForm = {
        "to": [_namespace("kube-system")],
        "ports": [{"protocol": "UDP", "port": 53}],
    }
    """The NetworkPolicy rule that leads to the cluster's DNS."""


class Tls(Model):
    enabled: bool = True
    """TLS between pods. Turn it off only under a mesh that encrypts."""
    ca_secret: str = ""
    """A Secret with your own CA (`tls.crt`, `tls.key`, and `ca.crt` if clients should trust another bundle)."""
    rotate_after: Duration = "90d"
    """How often keys and certificates are replaced. At most 120d, since a certificate lasts 397 days."""


class Packages(Model):
    pypi: Index = ""
    """The index for `uvx`, without credentials. Default: PyPI."""
    npm: Index = ""
    """The registry for `npx`, without credentials. Default: npm's."""
    extra_hosts: list[Annotated[str, Field(pattern=r"^[-\w.]+:[0-9]+$")]] = []
    """Further `HOST:PORT`s that installs may reach, such as one to which the index redirects."""
    env_secret: str = ""
    """A Secret whose keys become variables of every install, for credentials. Install scripts can read them."""


class Sandbox(Model):
    runtime_class_name: str = ""
    """The RuntimeClass of every server and agent."""
    allow_runtime_classes: list[str] = []
    """Those that a resource may choose in its place."""
    allow_root: bool = False
    """Let a resource set `sandbox.runAsUser: 0`."""
    allow_writable_root: bool = False
    """Let a resource set `sandbox.writableRoot`."""
    allow_host_path: bool = False
    """Let a resource mount a path of the node."""
    allow_pod_metadata: list[str] = []
    """Globs over the keys of `podLabels` and `podAnnotations`. A label can bring a pod under a looser NetworkPolicy."""


class Workloads(Model):
    server_resources: FreeForm = _resources("10m", "64Mi", "1", "512Mi")
    """The default for a server's container."""
    gateway_resources: FreeForm = _resources("10m", "56Mi", "1", "512Mi")
    """CPU and memory of a gateway."""
    installer_resources: FreeForm = _resources("10m", "64Mi", "2", "1Gi")
    """CPU and memory of a `uvx` or `npx` install."""
    agent_resources: FreeForm = _resources("20m", "96Mi", "1", "512Mi")
    """The default for an agent."""
    pod_labels: dict[str, str] = {}
    """Labels for every server and agent pod."""
    pod_annotations: dict[str, str] = {}
    """Annotations for every server and agent pod."""
    env: list[FreeForm] = []
    """Variables for every gateway and agent, such as `TOOLFLEET_LOG_LEVEL`."""
    concurrent_upgrades: Annotated[int, Field(ge=1)] = 2
    """How many servers and agents roll at a time after `helm upgrade`."""


class Metrics(Model):
    scrapers: list[FreeForm] = [_namespace("monitoring")]
    """The NetworkPolicy peers that may read metrics."""
    pod_monitor: bool = False
    """Create a PodMonitor, for the Prometheus operator."""
    alerts: bool = False
    """Create a PrometheusRule with alerts."""
    dashboard: bool = False
    """Create a ConfigMap with a dashboard, labelled for Grafana's sidecar."""
    labels: dict[str, str] = {}
    """Labels by which your Prometheus selects those objects."""


class Tracing(Model):
    endpoint: Index = ""
    """An OTLP/HTTP collector, such as `http://otel.monitoring.svc:4318`. Every pod gets a way out to it."""


class Values(Model):
    image: Image = Image()
    """The one image that every part runs."""
    namespaces: list[str] = []
    """The namespaces to watch, which must exist. Default: all."""
    cluster_domain: str = "cluster.local"
    """The cluster's DNS domain."""
    install_crds: bool = Field(default=True, alias="installCRDs")
    """Install and upgrade the CRDs. They are kept on uninstall."""
    aggregate_roles: bool = True
    """Add `toolfleet-view` and `toolfleet-edit` to Kubernetes' own `view`, `edit` and `admin` roles."""
    operator: Component = Component()
    """The operator. One replica leads, and the others stand by."""
    egress: Egress = Egress()
    """The proxy through which listed host names are reached. It is kept on uninstall."""
    tls: Tls = Tls()
    """Certificates."""
    packages: Packages = Packages()
    """Where `uvx` and `npx` servers are installed from."""
    sandbox: Sandbox = Sandbox()
    """What resources may loosen."""
    workloads: Workloads = Workloads()
    """Defaults for servers and agents."""
    metrics: Metrics = Metrics()
    """Prometheus and Grafana."""
    tracing: Tracing = Tracing()
    """OpenTelemetry."""
    global_: FreeForm = Field(default={}, alias="global")
    """Helm sets this in a subchart. It is not used."""

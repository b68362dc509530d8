"""The files that gateways and agents run from, and the state that they report back.

These are msgspec structs, so that a gateway never loads pydantic. During a chart upgrade an old pod reads what a
new operator wrote: give every new field a default.
"""

import functools
import gzip
import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from typing import Any, Literal, TypeVar

import msgspec

Json = dict[str, Any]
Names = tuple[str, ...]
Section = Literal["tools", "resources", "prompts"]
T = TypeVar("T")

CONFIG_FILE = "config.json.gz"
TLS_FILE = "tls.pem"  # the key, then the certificate chain
OPERATOR = "operator"
LOCAL = "local"
USER_HEADER = "Toolfleet-User"  # an opaque key for the end user whom the caller serves


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, order="deterministic")


def digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else encode(value)).hexdigest()[:20]


def pack(value: object) -> bytes:
    return gzip.compress(encode(value), compresslevel=6, mtime=0)


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(gzip.decompress(packed), type=kind)


def matches(name: str, globs: Iterable[str]) -> bool:
    return _any_of(*globs).match(name) is not None


@functools.lru_cache(maxsize=4096)
def _any_of(*globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")


class Catalog(Record, frozen=True, kw_only=True):
    """All that a server lists, each item as MCP gives it."""

    tools: list[Json] = []
    resources: list[Json] = []
    resource_templates: list[Json] = []
    prompts: list[Json] = []


class Grant(Record, frozen=True, kw_only=True):
    """Globs over tool names, resource URIs and prompt names."""

    tools: Names = ()
    resources: Names = ()
    prompts: Names = ()
    within: "tuple[Grant, ...] | None" = None  # across namespaces: what the server consents to

    def allows(self, section: Section, name: str) -> bool:
        consented = self.within is None or any(grant.allows(section, name) for grant in self.within)
        return consented and matches(name, getattr(self, section))


EVERYTHING = Grant(tools=("*",), resources=("*",), prompts=("*",))


class People(Record, frozen=True, kw_only=True):
    """Those users of an OIDC issuer who get a grant."""

    issuer: str
    audience: str
    grant: Grant
    jwks_url: str | None = None
    subjects: Names = ()
    groups: Names = ()
    groups_claim: str = "groups"


class ClusterKeys(Record, frozen=True, kw_only=True):
    issuer: str
    jwks: Json


class Access(Record, frozen=True, kw_only=True):
    """Who may call: `agent:NS/NAME`, `serviceaccount:NS/NAME`, `oidc:ISSUER#SUBJECT`, `operator`, `local`."""

    audience: str = ""
    grants: dict[str, tuple[Grant, ...]] = {}
    signers: dict[str, Names] = {}  # the public keys of callers that sign their own tokens
    cluster: ClusterKeys | None = None
    people: tuple[People, ...] = ()
    public_url: str | None = None
    local_token_sha256: str | None = None  # a fixed token for `local`, who may do everything
    open: bool = False  # everyone is `local`


class Egress(Record, frozen=True, kw_only=True):
    """The pod's ways out, as its name server needs them."""

    proxy: str  # ADDRESS:PORT
    ticket: str  # what the proxy honours for `hosts`
    name_server: str  # ADDRESS:PORT
    cluster_domain: str
    namespace: str
    hosts: Names = ()  # NAME:PORT, where the name may start with `*.`
    services: Names = ()  # NAME.NAMESPACE
    networks: Names = ()  # CIDRs that NetworkPolicy opens
    internet: bool = False


class Ticket(Record, frozen=True, kw_only=True):
    """What the egress proxy may connect its bearer to. The operator signs it."""

    sub: str
    hosts: Names = ()  # as in `Egress`; `*:443` is every public host
    trusted: Names = ()  # NAME:PORT from the chart, which may have a private address
    networks: tuple[tuple[str, int | None], ...] = ()  # CIDR and port, listed in the spec


class Install(Record, frozen=True, kw_only=True):
    """What the installer alone may know."""

    proxy: str
    ticket: str
    env: dict[str, str] = {}


class ProxyConfig(Record, frozen=True, kw_only=True):
    public_keys: Names
    private_networks: Names = ()
    cluster_networks: Names = ()


class Host(Record, frozen=True, kw_only=True):
    """Where and as whom a process serves."""

    port: int
    address: str = "127.0.0.1"
    metrics_port: int | None = None  # None: health and metrics are on `port`
    tls_name: str | None = None  # the name in TLS_FILE; None serves plain HTTP
    fleet_ca: str | None = None  # PEM; signs the certificates of gateways and agents
    extra_ca_file: str | None = None  # trusted, besides the system's, for hosts outside the fleet
    secret: str = ""  # the same in every replica; the first key signs, and any verifies
    older_secrets: Names = ()
    state_dir: str | None = None  # outlives the pod
    lame_duck: float = 0  # seconds of serving after SIGTERM, while Services forget the pod
    egress: Egress | None = None


class Config(Record, frozen=True, kw_only=True):
    name: str
    namespace: str = "default"
    host: Host
    access: Access
    audit_payloads: bool = False


class ToolRule(Record, frozen=True, kw_only=True):
    """Of the rules whose glob matches a tool, the last to set a field wins; every `arguments` schema applies."""

    name: str
    enabled: bool | None = None
    timeout: float | None = None
    calls_per_minute: int | None = None
    retries: int | None = None
    cache: float | None = None
    validate: bool | None = None
    arguments: Json | None = None


def enabled(tool: str, rules: Iterable[ToolRule]) -> bool:
    verdicts = [rule.enabled for rule in rules if rule.enabled is not None and fnmatchcase(tool, rule.name)]
    return verdicts[-1] if verdicts else True


class Stdio(Record, frozen=True, kw_only=True, tag="stdio"):
    """Processes that are the gateway's own children."""

    command: Names
    env: dict[str, str] | None = None  # None inherits the gateway's
    cwd: str | None = None


class Launched(Record, frozen=True, kw_only=True, tag="launched"):
    """Processes that the launcher starts in the server's container."""

    directory: str


class Header(Record, frozen=True, kw_only=True):
    name: str
    value: str = ""  # comes before the variable's value
    env: str | None = None


class OAuth(Record, frozen=True, kw_only=True):
    token_url: str
    client_id: str
    client_secret_env: str | None = None
    refresh_token_env: str | None = None  # None: the client-credentials grant
    scopes: Names = ()
    parameters: dict[str, str] = {}


class Http(Record, frozen=True, kw_only=True, tag="http"):
    url: str
    sse: bool = False
    headers: tuple[Header, ...] = ()
    oauth: OAuth | None = None


class Baseline(Record, frozen=True, kw_only=True):
    """The accepted tools of one revision. A live tool that breaks its baseline is withheld."""

    tools: list[Json]
    pin_descriptions: bool = False


class GatewayConfig(Config, frozen=True, kw_only=True):
    upstream: Stdio | Launched | Http
    isolation: Literal["caller", "session", "shared"] = "caller"
    max_processes: int = 8
    timeout: float = 300
    rules: tuple[ToolRule, ...] = ()
    baseline: Baseline | None = None
    lock_file: str | None = None  # the package versions that the installer chose


class ModelConfig(Record, frozen=True, kw_only=True):
    provider: Literal["openai", "anthropic"]
    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    parameters: Json = {}
    retries: int = 2


class ServerTools(Record, frozen=True, kw_only=True):
    """What an Agent may use of one server."""

    name: str  # NAME, or NAMESPACE/NAME from another namespace
    url: str  # also the audience of its tokens
    catalog: Catalog
    approval: Names = ()  # tool names
    fallbacks: dict[str, str] = {}  # tool -> SERVER/TOOL
    sessions: bool = False  # the server keeps a process per session


class AgentTool(Record, frozen=True, kw_only=True):
    name: str
    url: str  # the base URL, and the audience of its tokens
    description: str = ""
    approval: bool = False


class LocalTools(Record, frozen=True, kw_only=True):
    """In-process tools: a built-in one, or the `@tool` functions of a module."""

    native: str | None = None
    module: str | None = None
    allow: Names = ("*",)
    approval: Names = ()  # globs


class PromptRef(Record, frozen=True, kw_only=True):
    server: str
    prompt: str
    arguments: dict[str, str] = {}


class RunLimits(Record, frozen=True, kw_only=True):
    steps: int = 20
    tokens: int = 200_000
    timeout: float = 300
    result_characters: int = 20_000
    context_characters: int = 300_000


class MemoryConfig(Record, frozen=True, kw_only=True):
    retention: float
    postgres_url_env: str | None = None  # None: SQLite in `host.state_dir`


class AgentConfig(Config, frozen=True, kw_only=True):
    models: tuple[ModelConfig, ...]  # the first, then its fallbacks
    description: str = ""
    instructions: str = ""
    prompt: PromptRef | None = None
    signing_key: str = ""
    servers: tuple[ServerTools, ...] = ()
    agents: tuple[AgentTool, ...] = ()
    local: tuple[LocalTools, ...] = ()
    limits: RunLimits = RunLimits()
    search_threshold: int = 40
    search_results: int = 10
    memory: MemoryConfig | None = None


class Problem(Record, frozen=True, kw_only=True):
    """A condition's reason and message. The message never quotes a server's output, which may hold a secret."""

    reason: str
    message: str


class Failure(Record, frozen=True, kw_only=True):
    """The last time that a server process ended unasked."""

    at: float
    exit_code: int
    out_of_memory: bool = False


class Report(Record, frozen=True, kw_only=True):
    """What a gateway or an agent says of its own job."""

    ready: bool = False
    problem: Problem | None = None  # why it is not ready, once that is known
    catalog: str | None = None  # digest of the live catalog, which `/admin/catalog` serves before any policy
    failure: Failure | None = None


class State(Record, frozen=True, kw_only=True):
    """The answer of `/admin/state`."""

    version: str  # changes with `config`, `report` and `blocked`
    config: str  # digest of the loaded CONFIG_FILE
    report: Report
    blocked: Names = ()  # for each refused host, the `sandbox.egress` entry that would admit it
    in_flight: int = 0  # the peak since the last answer
    idle_seconds: float = 0

"""The MCPServer resource."""

from typing import Annotated, Literal

from pydantic import Field

from toolfleet_api.fields import Duration, FreeForm, Globs, Model, Name, Rule, Url, exactly_one, needs
from toolfleet_api.pod import KeyRef
from toolfleet_api.workload import Caller, Storage, Workload, WorkloadSpec, WorkloadStatus

# A leading dash would make it an option of the installer.
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9@][ -~]*$", max_length=512)]


class Npx(Model):
    package: Package
    """The package, with a version if you like."""
    executable: Annotated[str, Field(pattern=r"^[A-Za-z0-9][-\w.]*$", max_length=253)] | None = None
    """The program to run, if the package has several."""


class Uvx(Npx):
    with_: list[Package] = Field(default_factory=list, alias="with")
    """Further requirements, such as `mcp<2`."""


class RemoteHeader(Model):
    name: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_]+$", max_length=253)]
    """The header's name."""
    value: Annotated[str, Field(pattern=r"^[ -~]*$")] = ""
    """Its value or, with `secretKeyRef`, what goes before it, such as `Bearer `."""
    secret_key_ref: KeyRef | None = None
    """The Secret key that holds the value."""


class RemoteOAuth(Model):
    rules = (
        Rule(
            "set clientSecretRef or refreshTokenRef",
            "has(self.clientSecretRef) || has(self.refreshTokenRef)",
            lambda oauth: oauth.client_secret_ref or oauth.refresh_token_ref,
        ),
    )

    token_url: Url
    """The token endpoint."""
    client_id: Name = Field(alias="clientID")
    """The client's id."""
    client_secret_ref: KeyRef | None = None
    """The client's secret."""
    refresh_token_ref: KeyRef | None = None
    """The first refresh token. With it one pod runs, and keeps rotated tokens on a volume; without it the grant is
    client credentials."""
    scopes: list[str] = Field(default_factory=list)
    """The scopes to ask for."""
    parameters: dict[str, str] = Field(default_factory=dict)
    """Further fields of the token request, such as `audience` or `resource`."""
    storage: Storage = Storage(size="16Mi")
    """The volume for rotated refresh tokens."""


class ToolPolicy(Model):
    name: Name
    """A glob over tool names. Where several entries match, the last to set a field wins."""
    enabled: bool | None = None
    """False hides the tool from everyone."""
    timeout: Duration | None = None
    """How long a call may take before the server is told to cancel it."""
    calls_per_minute: Annotated[int, Field(ge=1)] | None = None
    """A rate limit, per caller and replica."""
    retries: Annotated[int, Field(ge=0, le=10)] | None = None
    """How often to repeat a call after a crash or a timeout. Only for tools that are safe to run twice."""
    cache: Duration | None = None
    """How long a caller gets the same result for the same arguments."""
    validate_: bool | None = Field(default=None, alias="validate")
    """False passes arguments on without checking them against the tool's own schema."""
    arguments: FreeForm | None = None
    """A further JSON Schema that the arguments must satisfy. Every matching entry applies."""


class ServerCaller(Caller):
    tools: Globs
    """Globs over the tools that the caller may use."""
    resources: Globs = Field(default_factory=list)
    """Globs over the resource URIs that it may read."""
    prompts: Globs = Field(default_factory=list)
    """Globs over the prompts that it may get."""


class Autoscale(Model):
    rules = (Rule("min must not exceed max", "self.min <= self.max", lambda scale: scale.min <= scale.max),)

    min: Annotated[int, Field(ge=0)] = 1
    """The fewest pods. At 0 an idle server sleeps until its next call."""
    max: Annotated[int, Field(ge=1, le=1000)] = 10
    """The most pods."""
    target_in_flight: Annotated[int, Field(ge=1)] = 8
    """The calls in flight that one pod should carry."""
    idle_after: Duration = "5m"
    """How long the load must stay low before pods go."""


class Upgrades(Model):
    approve: Annotated[str, Field(max_length=64)] | None = None
    """The `status.held.digest` of a held catalog, to release exactly that one with those changes."""
    pin_descriptions: bool = False
    """Hold any rewording of a tool, and any new tool, too."""


class ServerSpec(WorkloadSpec):
    rules = (
        exactly_one("image", "uvx", "npx", "url"),
        needs("headers", "url"),
        needs("oauth", "url"),
        Rule(
            "transport must be http or sse with url",
            "!has(self.url) || !has(self.transport) || self.transport != 'stdio'",
            lambda spec: not spec.url or spec.transport != "stdio",
        ),
        Rule(
            "set port with transport http or sse, and only then",
            "has(self.port) == (!has(self.url) && has(self.transport) && self.transport != 'stdio')",
            lambda spec: (spec.port is not None) == (not spec.url and spec.transport in ("http", "sse")),
        ),
        Rule(
            "command needs image; with uvx or npx, use executable and args",
            "!has(self.command) || has(self.image)",
            lambda spec: not spec.command or spec.image,
        ),
    )

    image: Annotated[str, Field(pattern=r"^[A-Za-z0-9][-\w.:/@]*$", max_length=512)] | None = None
    """A container image with the server. It needs no Python and no shell."""
    uvx: Uvx | None = None
    """A Python package with the server."""
    npx: Npx | None = None
    """An npm package with the server."""
    url: Url | None = None
    """A remote server, to be put behind a gateway."""
    command: Annotated[list[str], Field(min_length=1)] | None = None
    """Replaces the image's entrypoint. Needed for stdio if the operator cannot read the image from its registry.
    Local mode runs it and ignores `image`."""
    args: list[str] = Field(default_factory=list)
    """Arguments for the server."""
    working_dir: str | None = None
    """The server's working directory."""
    transport: Literal["stdio", "http", "sse"] | None = None
    """What the server speaks. Default: `http` (Streamable HTTP) for `url`, else `stdio`."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port of an `http` or `sse` server."""
    path: Annotated[str, Field(pattern=r"^/\S*$", max_length=2048)] | None = None
    """Its path. Default: `/mcp`, or `/sse`."""
    headers: list[RemoteHeader] = Field(default_factory=list)
    """Headers for a remote server."""
    oauth: RemoteOAuth | None = None
    """OAuth for a remote server. The identity is the server's, not each end user's."""
    isolation: Literal["caller", "session", "shared"] = "caller"
    """Who shares a stdio process: each caller has one, each session has one, or all share one."""
    max_processes: Annotated[int, Field(ge=1, le=1024)] = 8
    """The most stdio processes in one pod."""
    timeout: Duration = "5m"
    """How long a call may take, unless `tools` says otherwise."""
    tools: Annotated[list[ToolPolicy], Field(max_length=512)] = []
    """Policy per tool."""
    access: Annotated[list[ServerCaller], Field(max_length=128)] = []
    """Callers besides the Agents of this namespace."""
    autoscale: Autoscale | None = None
    """Follow the calls in flight. Overrides `replicas`."""
    upgrades: Upgrades = Upgrades()
    """What happens when the tools change."""

    @property
    def stopped(self) -> bool:
        return self.suspend if self.autoscale else super().stopped


class Held(Model):
    digest: str
    """What `spec.upgrades.approve` must say to release it."""
    changes: list[str]
    """The changes that could break a caller."""
    agents: list[str]
    """The Agents that use the changed tools."""


class ServerStatus(WorkloadStatus):
    registry: str | None = None
    """The ConfigMap with the server's catalog."""
    revision: str | None = None
    """The accepted revision."""
    held: Held | None = None
    """A catalog that waits for approval."""
    last_failure: str | None = None
    """How and when a server process in one of the present pods last ended unasked."""


class MCPServer(Workload):
    """An MCP server, run in a sandbox behind a gateway, with its tools published to a registry ConfigMap."""

    role = "server"
    plural = "mcpservers"
    short_name = "tfs"
    status_model = ServerStatus

    kind: Literal["MCPServer"]
    spec: ServerSpec
    """The server to run."""

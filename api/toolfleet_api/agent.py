"""The Agent resource."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from toolfleet_api.config import RunLimits
from toolfleet_api.fields import Duration, FreeForm, Globs, Model, Name, Reference, Rule, Url, exactly_one, needs
from toolfleet_api.pod import KeyRef
from toolfleet_api.workload import Caller, Storage, Workload, WorkloadSpec, WorkloadStatus

_LIMITS = RunLimits()


class LanguageModel(Model):
    provider: Literal["openai", "anthropic"] = "openai"
    """The API to speak. `openai` covers every compatible server."""
    name: Name
    """The model's name at the provider."""
    base_url: Url | None = None
    """The API's address. Default: the provider's own. Name a Service as `NAME` or `NAME.NAMESPACE.svc`."""
    api_key_secret_ref: KeyRef | None = None
    """The Secret key that holds the API key."""
    parameters: FreeForm = Field(default_factory=dict)
    """Further fields of each request, such as `temperature`."""
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """How often to repeat a request that failed for a passing reason."""


class Requirement(Model):
    key: Name
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it relates to `values`."""
    values: list[str] = Field(default_factory=list)
    """The values, for `In` and `NotIn`."""

    def selects(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator.endswith("In") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Model):
    match_labels: dict[str, str] = Field(default_factory=dict)
    """Labels that a server must have."""
    match_expressions: list[Requirement] = Field(default_factory=list)
    """Further requirements on its labels."""

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(r.selects(labels) for r in self.match_expressions)


class ToolSource(Model):
    rules = (
        exactly_one("server", "selector", "native", "python", "agent"),
        needs("server", "allow"),
        needs("selector", "allow"),
        needs("python", "allow"),
        needs("resources", "server", "selector"),
        needs("fallbacks", "server"),
    )

    server: Reference | None = None
    """An MCPServer, as `NAME`, or as `NAMESPACE/NAME` with its consent. Overrides selectors for that server."""
    selector: Selector | None = None
    """Every MCPServer of this namespace with these labels."""
    native: Literal["calculate"] | None = None
    """A built-in tool."""
    python: Annotated[str, Field(pattern=r"^[A-Za-z_][\w.]*$", max_length=253)] | None = None
    """A module in `image` with `@tool` functions."""
    agent: Reference | None = None
    """Another Agent, as `NAME`, or as `NAMESPACE/NAME` with its consent."""
    allow: Globs | None = None
    """Globs over the tools to use."""
    require_approval: Globs = Field(default_factory=list)
    """Globs over the tools that pause the run until the caller approves. Each must match a tool."""
    resources: Globs = Field(default_factory=list)
    """Globs over the resource URIs that the model may read."""
    fallbacks: dict[str, Annotated[str, Field(pattern=r"^[^/]+/.+$")]] = Field(default_factory=dict)
    """For a tool, the granted `SERVER/TOOL` to call with the same arguments when its own server is down."""


class PromptSource(Model):
    server: Reference
    """The MCPServer."""
    prompt: Name
    """The prompt's name."""
    arguments: dict[str, str] = Field(default_factory=dict)
    """Its arguments."""


class Limits(Model):
    steps: Annotated[int, Field(ge=1, le=1000)] = _LIMITS.steps
    """The most model requests in a run."""
    tokens: Annotated[int, Field(ge=1)] = _LIMITS.tokens
    """The most tokens in a run."""
    timeout: Duration = "5m"
    """The longest that a run may take."""
    result_characters: Annotated[int, Field(ge=200)] = _LIMITS.result_characters
    """A longer tool result is cut."""
    context_characters: Annotated[int, Field(ge=1000)] = _LIMITS.context_characters
    """A longer history is cut."""


class Search(Model):
    threshold: Annotated[int, Field(ge=1, le=128)] = 40
    """With more tools than this, the model gets the best matches and a search tool."""
    results: Annotated[int, Field(ge=1, le=64)] = 10
    """How many matches it gets."""


class Postgres(Model):
    url_secret_ref: KeyRef
    """The Secret key that holds a `postgresql://` URL."""


class Memory(Model):
    retention: Duration = "30d"
    """How long a conversation is kept after its last run."""
    storage: Storage = Storage()
    """The volume for SQLite. It outlives the Agent."""
    postgres: Postgres | None = None
    """Use PostgreSQL, as several replicas must."""


class AgentSpec(WorkloadSpec):
    rules = (
        Rule(
            "several replicas need memory.postgres",
            "self.replicas <= 1 || !has(self.memory) || has(self.memory.postgres)",
            lambda spec: spec.replicas <= 1 or not spec.memory or spec.memory.postgres,
        ),
    )

    model: LanguageModel
    """The model."""
    fallback_models: Annotated[list[LanguageModel], Field(max_length=8)] = []
    """Models to try, in order, when the one before fails."""
    description: Annotated[str, Field(max_length=4096)] = ""
    """What the Agent is good for, as other Agents and MCP clients see it."""
    instructions: Annotated[str, Field(max_length=200_000)] = ""
    """The system prompt."""
    instructions_from: PromptSource | None = None
    """A server's prompt, to follow `instructions`."""
    tools: Annotated[list[ToolSource], Field(max_length=512)] = []
    """The tools. Grants and network rules follow from this list."""
    limits: Limits = Limits()
    """What ends a run, and what is cut."""
    search: Search = Search()
    """How a large toolbox is narrowed."""
    memory: Memory | None = None
    """Keep conversations. An Agent that can pause for approval keeps them without being asked."""
    access: Annotated[list[Caller], Field(max_length=128)] = []
    """Callers besides the Agents of this namespace."""
    image: Name | None = None
    """An image built on toolfleet's, with the modules that `tools[].python` names."""


class Agent(Workload):
    """A model in a ReAct loop over the tools that it lists, served as an OpenAI-compatible API and as an MCP tool."""

    role = "agent"
    plural = "agents"
    short_name = "tfa"
    status_model = WorkloadStatus

    kind: Literal["Agent"]
    spec: AgentSpec
    """The agent to run."""

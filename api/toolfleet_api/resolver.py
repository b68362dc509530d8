"""Turns manifests and catalogs into the configs of gateways and agents, for the operator and for local mode."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from toolfleet_api import config, grants
from toolfleet_api.agent import Agent, LanguageModel, Memory
from toolfleet_api.config import Catalog, Grant, Names, Problem, matches
from toolfleet_api.fields import seconds
from toolfleet_api.grants import Fleet, Resource
from toolfleet_api.names import CLI_ACCOUNT, Ref
from toolfleet_api.pod import KeyRef
from toolfleet_api.server import MCPServer, ServerSpec


class Site(Protocol):
    """What differs between a cluster and a laptop."""

    def url(self, resource: Resource) -> str:
        """A server's MCP endpoint, or an Agent's base URL."""

    def host(self, resource: Resource) -> config.Host: ...

    def base_access(self) -> config.Access:
        """The callers that the site itself adds."""

    def signing_key(self, agent: Agent) -> str: ...

    def public_keys(self, agent: Agent) -> Names: ...


def secret_variables(resource: Resource) -> dict[str, KeyRef]:
    """The Secret keys that the gateway or agent process needs, by the variable in which it expects each."""
    refs: list[KeyRef | None]
    if isinstance(resource, MCPServer):
        oauth = resource.spec.oauth
        refs = [header.secret_key_ref for header in resource.spec.headers]
        refs += [oauth.client_secret_ref, oauth.refresh_token_ref] if oauth else []
    else:
        memory = resource.spec.memory
        refs = [model.api_key_secret_ref for model in (resource.spec.model, *resource.spec.fallback_models)]
        refs += [memory.postgres.url_secret_ref] if memory and memory.postgres else []
    return {variable: ref for ref in refs if ref and (variable := _variable(ref))}


def _variable(ref: KeyRef | None) -> str | None:
    return f"TOOLFLEET_SECRET_{config.digest([ref.name, ref.key])[:10].upper()}" if ref else None


def access(resource: Resource, fleet: Fleet, site: Site) -> config.Access:
    base, audience = site.base_access(), site.url(resource)
    public_url = resource.spec.expose.url if resource.spec.expose else None
    signers = dict(base.signers)
    granted: dict[str, tuple[Grant, ...]] = {
        f"serviceaccount:{resource.ref.near(CLI_ACCOUNT)}": (config.EVERYTHING,),
    }
    for agent, grant in grants.users(resource, fleet):
        granted[grants.caller_name(agent.ref)] = (grant,)
        signers[grants.caller_name(agent.ref)] = site.public_keys(agent)
    people = []
    for caller in resource.spec.access:
        if caller.service_account:
            name = f"serviceaccount:{resource.ref.near(caller.service_account)}"
            granted[name] = (*granted.get(name, ()), grants.grant_of(caller))
        elif oidc := caller.oidc:
            people.append(
                config.People(
                    issuer=oidc.issuer,
                    audience=oidc.audience or public_url or audience,
                    grant=grants.grant_of(caller),
                    jwks_url=oidc.jwks_url,
                    subjects=tuple(oidc.subjects or ()),
                    groups=tuple(oidc.groups or ()),
                    groups_claim=oidc.groups_claim,
                )
            )
    return config.Access(
        audience=audience,
        grants=granted,
        signers=signers,
        cluster=base.cluster,
        people=tuple(people),
        public_url=public_url,
        local_token_sha256=base.local_token_sha256,
    )


def http_upstream(spec: ServerSpec) -> config.Http | None:
    """How the gateway reaches a server that does not speak stdio."""
    if not spec.url and not spec.port:
        return None
    sse, oauth = spec.transport == "sse", spec.oauth
    return config.Http(
        url=spec.url or f"http://localhost:{spec.port}{spec.path or ('/sse' if sse else '/mcp')}",
        sse=sse,
        headers=tuple(config.Header(name=h.name, value=h.value, env=_variable(h.secret_key_ref)) for h in spec.headers),
        oauth=config.OAuth(
            token_url=oauth.token_url,
            client_id=oauth.client_id,
            client_secret_env=_variable(oauth.client_secret_ref),
            refresh_token_env=_variable(oauth.refresh_token_ref),
            scopes=tuple(oauth.scopes),
            parameters=oauth.parameters,
        )
        if oauth
        else None,
    )


def tool_rules(spec: ServerSpec) -> tuple[config.ToolRule, ...]:
    return tuple(
        config.ToolRule(
            name=policy.name,
            enabled=policy.enabled,
            timeout=seconds(policy.timeout) if policy.timeout else None,
            calls_per_minute=policy.calls_per_minute,
            retries=policy.retries,
            cache=seconds(policy.cache) if policy.cache else None,
            validate=policy.validate_,
            arguments=policy.arguments,
        )
        for policy in spec.tools
    )


def published(server: MCPServer, catalog: Catalog) -> Catalog:
    """The catalog as the registry holds it."""
    rules = tool_rules(server.spec)
    return Catalog(
        tools=[tool for tool in catalog.tools if config.enabled(tool["name"], rules)],
        resources=catalog.resources,
        resource_templates=catalog.resource_templates,
        prompts=catalog.prompts,
    )


def gateway_config(
    server: MCPServer, fleet: Fleet, site: Site, stdio: config.Stdio | config.Launched
) -> config.GatewayConfig:
    spec = server.spec
    return config.GatewayConfig(
        name=server.ref.name,
        namespace=server.ref.namespace,
        host=site.host(server),
        access=access(server, fleet, site),
        audit_payloads=spec.audit.payloads,
        upstream=http_upstream(spec) or stdio,
        isolation=spec.isolation,
        max_processes=spec.max_processes,
        timeout=seconds(spec.timeout),
        rules=tool_rules(spec),
    )


def memory_of(agent: Agent, fleet: Fleet) -> Memory | None:
    """A pause for approval must outlive the pod, also when it comes up from another Agent."""
    involved = (agent, *grants.reachable_agents(agent, fleet).values())
    pauses = any(entry.require_approval for other in involved for entry in other.spec.tools)
    return agent.spec.memory or (Memory() if pauses else None)


def agent_config(agent: Agent, fleet: Fleet, site: Site) -> config.AgentConfig:
    spec, memory, source = agent.spec, memory_of(agent, fleet), agent.spec.instructions_from
    targets = list(grants.targets(agent, fleet))
    return config.AgentConfig(
        name=agent.ref.name,
        namespace=agent.ref.namespace,
        host=site.host(agent),
        access=access(agent, fleet, site),
        audit_payloads=spec.audit.payloads,
        models=tuple(map(_model, (spec.model, *spec.fallback_models))),
        description=spec.description,
        instructions=spec.instructions,
        prompt=config.PromptRef(
            server=_short(agent, agent.ref.near(source.server)), prompt=source.prompt, arguments=source.arguments
        )
        if source
        else None,
        signing_key=site.signing_key(agent),
        servers=tuple(
            _server_tools(agent, target, grant, fleet.catalogs[target.ref], site)
            for target, grant in targets
            if isinstance(target, MCPServer) and target.ref in fleet.catalogs
        ),
        agents=tuple(
            config.AgentTool(
                name=_short(agent, target.ref),
                url=site.url(target),
                description=target.spec.description,
                approval=any(entry.require_approval for entry in grants.entries_for(agent, target)),
            )
            for target, _ in targets
            if isinstance(target, Agent)
        ),
        local=tuple(
            config.LocalTools(
                native=entry.native,
                module=entry.python,
                allow=("*",) if entry.allow is None else tuple(entry.allow),
                approval=tuple(entry.require_approval),
            )
            for entry in spec.tools
            if entry.native or entry.python
        ),
        limits=config.RunLimits(
            steps=spec.limits.steps,
            tokens=spec.limits.tokens,
            timeout=seconds(spec.limits.timeout),
            result_characters=spec.limits.result_characters,
            context_characters=spec.limits.context_characters,
        ),
        search_threshold=spec.search.threshold,
        search_results=spec.search.results,
        memory=config.MemoryConfig(
            retention=seconds(memory.retention),
            postgres_url_env=_variable(memory.postgres.url_secret_ref if memory.postgres else None),
        )
        if memory
        else None,
    )


def _short(agent: Agent, ref: Ref) -> str:
    return ref.name if ref.namespace == agent.ref.namespace else str(ref)


def _model(model: LanguageModel) -> config.ModelConfig:
    return config.ModelConfig(
        provider=model.provider,
        name=model.name,
        base_url=model.base_url,
        api_key_env=_variable(model.api_key_secret_ref),
        parameters=model.parameters,
        retries=model.retries,
    )


def _server_tools(agent: Agent, server: MCPServer, grant: Grant, catalog: Catalog, site: Site) -> config.ServerTools:
    entries = grants.entries_for(agent, server)
    guarded = [glob for entry in entries for glob in entry.require_approval]
    tools = [tool for tool in catalog.tools if grant.allows("tools", tool["name"])]
    return config.ServerTools(
        name=_short(agent, server.ref),
        url=site.url(server),
        catalog=Catalog(
            tools=tools,
            resources=[item for item in catalog.resources if grant.allows("resources", item["uri"])],
            resource_templates=[t for t in catalog.resource_templates if grant.allows("resources", t["uriTemplate"])],
            prompts=[item for item in catalog.prompts if grant.allows("prompts", item["name"])],
        ),
        approval=tuple(tool["name"] for tool in tools if matches(tool["name"], guarded)),
        fallbacks={tool: other for entry in entries for tool, other in entry.fallbacks.items()},
        sessions=server.spec.isolation == "session",
    )


@dataclass
class Findings:
    """What is wrong with an Agent's tool list."""

    stalled: list[Problem] = field(default_factory=list)  # the Agent must not take calls until a person acts
    waiting: list[Problem] = field(default_factory=list)  # it serves with the tools that it has
    warnings: list[str] = field(default_factory=list)


def review(agent: Agent, fleet: Fleet) -> Findings:
    found = Findings(stalled=list(_unmatched_approvals(agent, fleet)))
    named: list[tuple[str, Ref, Resource | None]] = [
        *(("MCPServer", ref, fleet.servers.get(ref)) for ref in sorted(grants.named_servers(agent))),
        *(("Agent", ref, fleet.agents.get(ref)) for ref in sorted(grants.named_agents(agent))),
    ]
    for kind, ref, target in named:
        if target is None:
            found.waiting.append(Problem(reason="WaitingForTools", message=f"{kind} {ref} does not exist; apply it."))
        elif not grants.granted(agent, target):
            message = f"{kind} {ref} has not consented; add an entry with `agent: {agent.ref}` to its spec.access."
            found.waiting.append(Problem(reason="NoConsent", message=message))
    for entry in agent.spec.tools:
        if entry.server and (catalog := fleet.catalogs.get(agent.ref.near(entry.server))):
            unused = _unmatched(entry.allow or [], [catalog])
            found.warnings += [f"allow: {glob!r} matches no tool of {entry.server}." for glob in unused if glob != "*"]
    if agent.ref in grants.reachable_agents(agent, fleet):
        message = "The Agent calls itself through spec.tools[].agent; remove one link of the cycle."
        found.stalled.append(Problem(reason="AgentCycle", message=message))
    return found


def _unmatched(globs: list[str], catalogs: list[Catalog]) -> list[str]:
    return [glob for glob in globs if not any(matches(tool["name"], [glob]) for c in catalogs for tool in c.tools)]


def _unmatched_approvals(agent: Agent, fleet: Fleet) -> Iterator[Problem]:
    """A misspelt name would leave the real tool unguarded."""
    guarded = [entry for entry in agent.spec.tools if entry.require_approval]
    servers = [target for target, _ in grants.targets(agent, fleet) if isinstance(target, MCPServer)] if guarded else []
    for entry in guarded:
        covered = [server.ref for server in servers if entry in grants.entries_for(agent, server)]
        catalogs = [fleet.unfiltered.get(ref, fleet.catalogs[ref]) for ref in covered if ref in fleet.catalogs]
        if entry.native:
            catalogs = [Catalog(tools=[{"name": entry.native}])]
        for glob in _unmatched(entry.require_approval, catalogs) if catalogs else []:
            message = f"requireApproval: {glob!r} matches no tool of {entry.server or entry.native or 'the selector'}."
            yield Problem(reason="UnknownTool", message=f"{message} Correct the name, or remove it.")

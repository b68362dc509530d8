"""Resources that both the API server and the models must refuse, each with a word that the error must have."""


def _manifest(kind, spec, name="bad"):
    return {"apiVersion": "toolfleet.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _server(**spec):
    return _manifest("MCPServer", {"image": "a"} | spec)


def _agent(**spec):
    return _manifest("Agent", {"model": {"name": "m"}} | spec)


INVALID = [
    (_manifest("MCPServer", {}), "exactly one of image"),
    (_manifest("MCPServer", {"image": "a"}, name="a.b"), "name"),
    (_manifest("MCPServer", {"url": "https://a.test", "transport": "stdio"}), "transport"),
    (_manifest("MCPServer", {"url": "https://user:password@a.test"}), "url"),
    (_manifest("MCPServer", {"uvx": {"package": "--index=x"}}), "package"),
    (_server(uvx={"package": "b"}), "exactly one of image"),
    (_server(transport="http"), "port"),
    (_server(port=80), "port"),
    (_server(replica=2), "replica"),
    (_server(headers=[{"name": "a"}]), "headers needs url"),
    (_server(autoscale={"min": 11}), "min must not exceed max"),
    (_server(tools=[{"name": "a", "timeout": "10"}]), "timeout"),
    (_server(sandbox={"egress": ["https://a.test"]}), "egress"),
    (_server(sandbox={"egress": ["10.0.0.0/33"]}), "egress"),
    (_server(resources={"limits": {"memory": "1GB"}}), "memory"),
    (_server(access=[{"tools": ["*"]}]), "exactly one of serviceAccount"),
    (_server(access=[{"oidc": {"issuer": "https://a.test"}, "tools": []}]), "subjects"),
    (_agent(tools=[{"server": "a"}]), "server needs allow"),
    (_agent(tools=[{"native": "shell"}]), "native"),
    (_agent(replicas=2, memory={}), "postgres"),
]

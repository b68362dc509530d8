from tests.fleet import agent, fleet, site
from toolfleet_api import resolver
from toolfleet_operator.build import agent_pod

SITE, KEY = site(), {"name": "llm", "key": "a"}
OLD = {
    "model": {"name": "m", "baseURL": "https://a.test/v1", "apiKeySecretRef": KEY, "parameters": {"stop": None}},
    "fallbackModels": [{"name": "n", "provider": "anthropic", "retries": 0}],
    "memory": {"retention": "1d", "postgres": {"urlSecretRef": KEY}},
    "caBundleRef": KEY,
}


def template(resource):
    return agent_pod.template(resource, SITE.settings, "", stateful=False, exclusive=False)


def config(resource):
    return resolver.agent_config(resource, fleet(resource), SITE)


def test_an_old_pod_keeps_what_its_keys_and_image_are_for_and_takes_the_rest():
    calculate = {"native": "calculate"}
    new = agent(calculate, {"python": "more", "allow": ["*"]}, instructions="New.")
    current, old = agent_pod.forms(new, template(new), [template(agent(**OLD)), template(new)]).values()
    assert current is new and config(old) == config(agent(calculate, instructions="New.", **OLD))


def test_a_new_url_takes_new_pods_and_new_instructions_do_not():
    moved = OLD | {"model": OLD["model"] | {"baseURL": "https://b.test/v1"}}
    assert template(agent(instructions="New.", **OLD)) == template(agent(**OLD)) != template(agent(**moved))

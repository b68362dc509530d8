import ssl

import openai
import pytest
from msgspec.structs import replace

from tests.agent.harness import admitting, call, model_config, shop_config, shop_tools
from tests.keys import keyring
from tests.servers.model import scripted_model
from tests.support import free_port, hosted
from toolfleet_api.config import TLS_FILE, Host


def test_only_the_fleets_ca_is_trusted_and_a_new_bundle_takes_effect(start, tmp_path, impatient):
    ring, port = keyring(), free_port()
    url = f"https://localhost:{port}"
    (tmp_path / TLS_FILE).write_text(ring.tls_pem(["localhost"]))
    host = Host(port=port, metrics_port=free_port(), tls_name="localhost")
    with hosted(replace(shop_config(), host=host, access=admitting(f"{url}/mcp", "clerk")), tmp_path):
        agent = start(servers=(shop_tools(url),))
        for bundle, seen in ((keyring().authority.bundle, "certificate verify failed"), (ring.authority.bundle, "50")):
            agent.change(host=replace(agent.service.config.host, fleet_ca=bundle))
            assert seen in agent.say(call("stock", item="A"))


def test_a_model_behind_a_private_ca_needs_the_bundle(start, tmp_path, provider):
    ring, context = keyring(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "ca").write_text(ring.authority.bundle)
    (tmp_path / "key").write_text(ring.tls_pem(["localhost"]))
    context.load_cert_chain(tmp_path / "key")
    with scripted_model(context) as model:
        agent = start(models=(model_config(f"https://localhost:{model.server_port}/v1", provider),))
        with pytest.raises(openai.InternalServerError, match="certificate verify failed"):
            agent.run({"say": "ok"})
        agent.change(host=replace(agent.service.config.host, extra_ca_file=str(tmp_path / "ca")))
        assert agent.say({"say": "ok"}) == "ok"
        agent.change(host=replace(agent.service.config.host, extra_ca_file=str(tmp_path / "missing")))
        assert agent.service.report.problem.reason == "BadModel"

import pytest
from pydantic import ValidationError

from hack import crds
from tests.invalid import INVALID
from toolfleet_api import registry
from toolfleet_api.agent import Agent
from toolfleet_api.config import Catalog, encode
from toolfleet_api.server import MCPServer
from toolfleet_api.text import inert, one_line


@pytest.mark.parametrize(("manifest", "field"), INVALID)
def test_the_models_refuse_what_the_api_server_refuses(manifest, field):
    with pytest.raises(ValidationError, match=field):
        {"MCPServer": MCPServer, "Agent": Agent}[manifest["kind"]].model_validate(manifest)


@pytest.mark.parametrize("kind", crds.KINDS)
def test_every_field_has_a_description(kind):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            yield from [] if field.get("description") else [f"{path}.{name}"]
            yield from undescribed(field, f"{path}.{name}")

    assert list(undescribed(crds.schema_of(kind), "")) == [".metadata", ".metadata.name"]


@pytest.mark.parametrize("count", [0, 3, 20_000])
def test_a_registry_entry_fits_a_config_map_and_reads_back(count):
    tools = [{"name": f"t{n}", "description": "工具" * 20, "inputSchema": {"const": 10**30}} for n in range(count)]
    catalog = Catalog(tools=tools, prompts=[{"name": "p"}], resource_templates=[{"uriTemplate": "a://{b}"}])
    entry = registry.write(catalog, "https://a.test")
    assert len(encode(entry)) < 2**20
    assert ("tools.json" in entry["data"]) == (count < 20_000)
    assert registry.read(entry) == catalog


def test_text_stays_inert_and_bounded():
    assert inert("a\x1b[2J\u202eb\n工具") == "a\\x1b[2J\\u202eb\n工具"
    assert one_line("a\r\n b" + "c" * 999, 6) == "a bcc…"

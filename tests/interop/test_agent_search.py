"""Search with its sentence model, which is downloaded on first use."""

import pytest

from tests.agent import shop
from tests.agent.conftest import gateway, launch, model, outbox, start  # noqa: F401
from tests.agent.harness import call, shop_tools
from tests.agent.test_search import FILLER, TOOLS, best
from toolfleet_agent import SearchIndex, embeddings
from toolfleet_api.config import Catalog, MemoryConfig


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("forecast", "getForecast"),
        ("do I need an umbrella", "getForecast"),
        ("ask the client for payment", "create_invoice"),
        ("明天去上海的火车还有票吗", "query_tickets"),
        ("菜", "find_recipe"),
    ],
)
def test_tools_are_found_by_words_by_meaning_and_in_chinese(query, name):
    assert best(SearchIndex(TOOLS), query) == name


def test_a_cache_spares_the_embedding_and_may_be_damaged(monkeypatch, tmp_path):
    (tmp_path / "vectors").write_text("damaged")
    ranked = SearchIndex(TOOLS, tmp_path / "vectors").search("umbrella")
    with monkeypatch.context() as patched:
        patched.setattr(embeddings.Embedder, "__call__", None)
        cached = SearchIndex(TOOLS, tmp_path / "vectors")
    assert cached.search("umbrella") == ranked


def test_past_the_threshold_the_model_gets_matches_and_a_search_tool(start, gateway, outbox):  # noqa: F811
    def serving(*tools):
        return (shop_tools(gateway.url, catalog=Catalog(tools=[*FILLER, *tools]), approval=("send_email",)),)

    agent = start(servers=serving(*shop.CATALOG["tools"]), search_results=3, memory=MemoryConfig(retention=60))
    offered = agent.say({"say": "{tools}", "about": "stock"}).split(",")
    assert len(offered) == 4 and {"search_tools", "shop__stock"} <= set(offered)

    assert agent.say(call("search_tools", query="time of day"), conversation="c").startswith("shop__clock")
    assert "shop__clock" in agent.say({"say": "{tools}", "about": "stock"}, conversation="c")

    assert agent.run(call("search_tools", query="email"), outbox.mail("x")).toolfleet["stop"] == "approval"
    agent.change(servers=serving(TOOLS[0][1]))
    assert agent.say(call("search_tools", query="will it rain")).startswith("shop__getForecast")


def test_nothing_to_search_or_search_for_finds_nothing():
    assert SearchIndex([]).search("rain") == SearchIndex(TOOLS).search(" ") == []

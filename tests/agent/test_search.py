import pytest

from tests.agent import shop
from tests.agent.harness import call, shop_tools
from toolfleet_agent import SearchIndex, embeddings
from toolfleet_api.config import Catalog, MemoryConfig

DESCRIBED = {
    "getForecast": "Tells whether it will rain tomorrow.",
    "create_invoice": "Bills a customer.",
    "query_tickets": "查询火车票的余票信息",
    "find_recipe": "根据食材推荐菜谱",
    "reboot": "Restarts a virtual machine.",
}
TOOLS = [("misc", {"name": name, "description": text}) for name, text in DESCRIBED.items()]
FILLER = [{"name": f"widget_{number}", "inputSchema": {"type": "object"}} for number in range(150)]


def best(index, query):
    return TOOLS[index.search(query, 1)[0][0]][1]["name"]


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


def test_nothing_to_search_or_search_for_finds_nothing():
    assert SearchIndex([]).search("rain") == SearchIndex(TOOLS).search(" ") == []


def test_without_its_model_it_ranks_by_words_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv(embeddings.DIRECTORY_VARIABLE, str(tmp_path))
    monkeypatch.setattr(embeddings, "embedder", embeddings.Embedder)
    index = SearchIndex(TOOLS)
    assert "words alone" in index.problem and best(index, "restarting") == "reboot" and index.search("umbrella") == []


def test_a_cache_spares_the_embedding_and_may_be_damaged(monkeypatch, tmp_path):
    (tmp_path / "vectors").write_text("damaged")
    ranked = SearchIndex(TOOLS, tmp_path / "vectors").search("umbrella")
    with monkeypatch.context() as patched:
        patched.setattr(embeddings.Embedder, "__call__", None)
        cached = SearchIndex(TOOLS, tmp_path / "vectors")
    assert cached.search("umbrella") == ranked


def test_past_the_threshold_the_model_gets_matches_and_a_search_tool(start, gateway, outbox):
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


def test_the_callers_functions_count_towards_the_providers_limit(start):
    functions = [
        {"type": "function", "function": {"name": f"f{n}", "parameters": {"type": "object", "properties": {}}}}
        for n in range(125)
    ]
    offered = start().say({"say": "{tools}"}, tools=functions).split(",")
    assert len(offered) == 128 and "search_tools" in offered

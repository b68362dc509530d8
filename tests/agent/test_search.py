"""Search by words alone. What needs the model is in tests/interop/test_agent_search.py."""

from toolfleet_agent import SearchIndex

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


def test_words_alone_split_names_and_chinese():
    expected = {"forecast": "getForecast", "明天去上海的火车还有票吗": "query_tickets", "菜": "find_recipe"}
    assert {query: best(SearchIndex(TOOLS), query) for query in expected} == expected


def test_nothing_to_search_or_search_for_finds_nothing():
    assert SearchIndex([]).search("rain") == SearchIndex(TOOLS).search(" ") == []


def test_without_its_model_it_ranks_by_words_and_says_so():
    index = SearchIndex(TOOLS)
    assert "words alone" in index.problem and best(index, "restarting") == "reboot" and index.search("umbrella") == []


def test_the_callers_functions_count_towards_the_providers_limit(start):
    functions = [
        {"type": "function", "function": {"name": f"f{n}", "parameters": {"type": "object", "properties": {}}}}
        for n in range(125)
    ]
    offered = start().say({"say": "{tools}", "about": "shop"}, tools=functions).split(",")
    assert len(offered) == 128 and "search_tools" in offered

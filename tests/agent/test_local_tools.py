import openai
import pytest

from tests.agent.harness import HTTP, call
from toolfleet_agent.calculate import evaluate
from toolfleet_agent.tools import BadArgument
from toolfleet_api.config import LocalTools, MemoryConfig

OWN = "tests.agent.own_tools"


@pytest.mark.parametrize(
    ("expression", "value"),
    [("2 + 3 * 4", 14), ("2 * 3^2", 18), (" -7 // 2", -4), ("round(sqrt(2), 2)", 1.41), ("2**-1", 0.5), ("1**9**9", 1)],
)
def test_calculate_does_arithmetic(expression, value):
    assert evaluate(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        *("9**9**9", "factorial(10**9)", "round(1, -10**9)", "pow(7, 10**12)", "1e308 * 10", "9**3000 * 9**3000"),
        *("1/0", "sqrt(-1)", "(-8)**0.5", "1 +", "", "1\0", "-" * 1999 + "1", "(" * 900 + "1" + ")" * 900, "1+" * 5000),
        *("__import__('os')", "(1).real", "'a' * 9", "[1] * 9", "1 << 9", "True", "1j", "abs(x=1)", "max()"),
    ],
    ids=lambda expression: repr(expression[:20]),
)
def test_calculate_refuses_what_is_unbounded_or_not_arithmetic(expression):
    with pytest.raises(BadArgument):
        evaluate(expression)


def test_one_step_mixes_servers_built_ins_and_python(start, model):
    agent = start(local=(LocalTools(native="calculate"), LocalTools(module=OWN)))
    calls = [call("stock", item="A"), call("calculate", expression="6*7"), call("weekday", day="2027-01-02")]
    assert agent.say({"calls": [*calls, call("wait", seconds=0)]}).split() == ["50", "42", "Saturday", '{"waited":0.0}']
    offered = {tool["function"]["name"]: tool["function"] for tool in model.requests[-1]["body"]["tools"]}
    assert "not_a_tool" not in offered and offered["weekday"]["description"] == "Names the day of the week."
    assert offered["weekday"]["parameters"]["properties"]["style"]["enum"] == ["short", "long"]


def test_a_python_tools_failures_are_observations(start):
    calls = [call("weekday", day="soon"), call("stall"), call("explode")]
    invalid, late, raised = start(local=(LocalTools(module=OWN),)).say({"calls": calls}).splitlines()
    assert "day: " in invalid and "within 0.05 s" in late and "SystemExit: no way" in raised


@pytest.mark.parametrize(
    ("name", "cause"),
    [("first_of_none", "StopIteration"), ("await_cancelled", "CancelledError"), ("misread_receipt", "ValidationError")],
)
def test_what_a_python_tool_raises_is_not_taken_for_a_timeout_a_hang_up_or_bad_arguments(start, name, cause):
    assert cause in start(local=(LocalTools(module=OWN),)).say(call(name))


def test_allow_narrows_a_module_and_approval_wins_across_entries(start):
    entries = (LocalTools(module=OWN, allow=("weekday",)), LocalTools(module=OWN, allow=("wait",), approval=("week*",)))
    agent = start(servers=(), local=entries, memory=MemoryConfig(retention=60))
    assert agent.say({"say": "{tools}"}) == "weekday,wait"
    assert agent.run(call("weekday", day="2027-01-02")).toolfleet["stop"] == "approval"


@pytest.mark.parametrize(
    ("entry", "reason", "cause"),
    [
        (LocalTools(module="nonesuch"), "ImportFailed", "No module named 'nonesuch'"),
        (LocalTools(module="json"), "ImportFailed", "no function under @tool"),
        (LocalTools(module=OWN, approval=("wekday",)), "UnknownTool", "'wekday' matches no tool"),
    ],
)
def test_a_bad_entry_stops_the_agent_until_it_is_mended(start, entry, reason, cause):
    agent = start(local=(entry,))
    assert cause in agent.service.report.problem.message and HTTP.get(f"{agent.url}/readyz").text == reason
    with pytest.raises(openai.InternalServerError, match=cause):
        agent.run({"say": "ok"})
    agent.change(local=())
    assert agent.service.report.ready and agent.say({"say": "ok"}) == "ok"


@pytest.mark.parametrize(
    ("expression", "text"),
    [("2.5", "3"), ("-2.5", "-3"), ("2.675, 2", "2.68"), ("1250, -2", "1300"), ("10**30 + 1, 2", str(10**30 + 1))],
)
def test_calculate_rounds_halves_as_people_do(expression, text):
    assert str(evaluate(f"round({expression})")) == text

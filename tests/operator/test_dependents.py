import pytest

from tests.fleet import agent, fleet, server
from toolfleet_operator.dependents import GRACE, Dependents

STOCK, CLERK = server(), agent({"server": "stock", "allow": ["get_a"]})


@pytest.fixture
def counted():
    def count(*agents, holding=True, at=0):
        dependents.update(STOCK, fleet(STOCK, *agents), holding, at)
        return [ref.name for ref in dependents.granted]

    dependents = Dependents()
    assert count(CLERK) == ["clerk"]
    return count


def test_a_deleted_agent_keeps_a_hold_for_a_while(counted):
    assert counted(at=100) == counted(at=99 + GRACE) == ["clerk"]
    assert counted(at=100 + GRACE) == counted(at=101 + GRACE) == []


def test_the_wait_starts_anew_at_each_deletion(counted):
    assert counted() == counted(CLERK, at=1) == counted(at=GRACE) == counted(at=GRACE + 1) == ["clerk"]


def test_a_deleted_agent_starts_no_hold(counted):
    assert counted(holding=False) == counted() == []


def test_an_agent_that_gives_up_the_server_stops_counting_at_once(counted):
    assert counted(agent()) == []

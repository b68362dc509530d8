from toolfleet_api.config import Problem
from toolfleet_operator.verdict import Verdict, condition, next_status, transitions

WHY = Problem(reason="Any", message="Because.")


def test_ready_speaks_of_a_generation_only_once_that_serves_or_has_stalled():
    def observed(old, new):
        status = next_status(next_status({}, old, 4, "then"), new, 5, "now")
        return condition(status, "Ready")["observedGeneration"]

    serving, stopped = Verdict(True, WHY), Verdict(False, WHY)
    assert observed(serving, Verdict(True, WHY, reconciling=WHY)) == 4
    assert observed(stopped, Verdict(True, WHY, reconciling=WHY)) == 4
    assert observed(serving, serving) == observed(serving, Verdict(True, WHY, reconciling=WHY, stalled=WHY)) == 5


def test_events_mark_transitions_only():
    starting = next_status({}, Verdict(False, WHY, reconciling=WHY), 1, "then")
    stalled = next_status(starting, Verdict(False, WHY, stalled=WHY), 1, "now")
    assert transitions({}, starting) == transitions(stalled, stalled) == []
    assert transitions(starting, stalled) == [("Warning", WHY)]

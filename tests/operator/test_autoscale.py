from toolfleet_api.server import Autoscale
from toolfleet_operator.autoscale import HANDOVER, Scaler

SCALE = Autoscale.model_validate({"min": 0, "max": 4, "targetInFlight": 8, "idleAfter": "60s"})


def test_up_at_once_within_max_and_down_only_after_a_quiet_time():
    scaler = Scaler()
    assert scaler.replicas(SCALE, 1, 17, 100, 100) == 3
    assert scaler.replicas(SCALE, 3, 999, 101, 101) == 4
    assert scaler.replicas(SCALE, 4, 9, 160, 160) == 4
    assert scaler.replicas(SCALE, 4, 1, 162, 162) == 2


def test_a_new_operator_keeps_what_it_finds():
    assert Scaler().replicas(SCALE, 3, 0, None, 5000) == 3
    assert Scaler().replicas(SCALE, 0, 0, None, 5000) == 0


def test_the_last_pod_stays_through_the_handover_and_a_call_keeps_it():
    scaler = Scaler()
    scaler.replicas(SCALE, 1, 0, 100, 100)
    assert scaler.replicas(SCALE, 1, 0, 100, 161) == 1 and scaler.drowsy_since
    assert scaler.replicas(SCALE, 1, 0, 162, 162) == 1 and not scaler.drowsy_since
    scaler.replicas(SCALE, 1, 0, 162, 300)
    assert scaler.replicas(SCALE, 1, 0, 162, 300 + HANDOVER) == 0
    assert scaler.replicas(SCALE, 0, 0, 400, 400) == 1

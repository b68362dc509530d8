import contextlib

import pytest

from tests.cluster.space import Space


def check_conditions(space):
    """What must hold of every status, whatever the test did."""
    for item in space.get("toolfleet")["items"]:
        conditions = {entry["type"]: entry for entry in item["status"].get("conditions", [])}
        if conditions:
            assert conditions.keys() == {"Ready", "Reconciling", "Stalled"}
            assert "False" in (conditions["Reconciling"]["status"], conditions["Stalled"]["status"])
            assert conditions["Ready"]["message"]
            assert item["status"]["observedGeneration"] <= item["metadata"]["generation"]


@pytest.fixture(scope="module")
def space():
    """A namespace under Pod Security `restricted`, which the tests of one file share."""
    with contextlib.closing(Space()) as made:
        yield made
        check_conditions(made)


@pytest.fixture(scope="module")
def elsewhere():
    with contextlib.closing(Space(security="privileged")) as made:
        yield made

"""The queue, and the check on the watches."""

import asyncio
from collections import Counter

from tests.support import eventually
from toolfleet_api.names import Ref
from toolfleet_operator import watches
from toolfleet_operator.cache import Cache
from toolfleet_operator.kinds import SERVICE, Key
from toolfleet_operator.work_queue import WorkQueue


async def test_a_hanging_or_failing_resource_delays_no_other():
    queue, runs = WorkQueue(), Counter()

    async def reconcile(key):
        runs[key.ref.name] += 1
        if key.ref.name == "hangs":
            await asyncio.Event().wait()
        assert key.ref.name != "fails"

    for name in ("hangs", "fails", "works", "works"):
        queue.add(Key("server", Ref("a", name)))
    workers = asyncio.create_task(queue.run(reconcile))
    await eventually(lambda: runs["hangs"])
    queue.add(Key("server", Ref("a", "hangs")))
    await eventually(lambda: runs["fails"] == 2)
    workers.cancel()
    assert (runs["hangs"], runs["works"]) == (1, 1)


def service(name, version):
    return {"metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": str(version)}}


class Api:
    """Stands in for an API server that has one Service."""

    async def each(self, kind, *_, **__):
        if kind == SERVICE:
            yield service("kept", 5)

    async def get(self, *_):
        return service("kept", 5)


async def test_a_watch_is_dead_if_it_never_brings_what_a_list_shows():
    cache = Cache(lambda *_: None)
    cache.put(SERVICE, service("kept", 4))
    cache.put(SERVICE, service("deleted-unseen", 3))
    assert await watches.audit(Api(), cache, (), grace=0) == [SERVICE]
    assert list(cache.refs(SERVICE)) == [Ref("a", "kept")]

    asyncio.get_running_loop().call_soon(cache.put, SERVICE, service("kept", 5))
    assert await watches.audit(Api(), cache, (), grace=0.01) == []

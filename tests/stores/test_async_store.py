import asyncio
import inspect
import threading

import pytest
from mutants.trial import verdicts

from recallcheck import (
    AccessDenied,
    AsyncStore,
    Memory,
    ScopableStore,
    open_async_store,
    open_store,
)
from recallcheck.contract.checks import all_checks
from recallcheck.runtime.lease import home
from recallcheck.stores.forwarding import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_it_has_the_protocols_signatures(method):
    assert inspect.iscoroutinefunction(getattr(AsyncStore, method))
    assert inspect.signature(getattr(AsyncStore, method)) == inspect.signature(
        getattr(ScopableStore, method)
    )


def test_it_passes_the_contract():
    async def factory(env):
        options = {"embedder": env.embedder, "clock": env.clock, "url": env.directory / "store"}
        opening = open_async_store("file", name="kept", **options)
        env.on_cleanup(lambda: opening.__aexit__(None, None, None))
        return await opening.__aenter__()

    long = "thousand", "sequences.a_"  # each call is a thread's and an fsync's
    checks = [check for check in all_checks("quick") if not any(word in check.id for word in long)]
    judged = [verdict for verdict, _ in verdicts(factory, checks)]
    broken = {v.id: v.harm for v in judged if v.outcome not in ("passed", "unsupported")}
    assert broken == {"models.a_model_of_the_same_width_is_noticed": "risk"}  # as documented
    assert len({v.id.partition(".")[0] for v in judged if v.outcome == "passed"}) == 21


def test_a_call_leaves_the_loop_free():
    loop_ran = threading.Event()

    def clock():
        assert loop_ran.wait(30)
        return Memory(user_id="ann", content="now").created_at

    async def main():
        async with open_async_store("memory", clock=clock) as store:
            putting = asyncio.create_task(store.put("ann", "k", 1, ttl=60))
            await asyncio.sleep(0)
            loop_ran.set()
            assert await putting == 1
            with pytest.raises(AccessDenied):
                await store.for_user("bob").get("ann", "k")

    asyncio.run(main())


def test_a_cancelled_opening_leaves_nothing():
    async def main():
        async def hold():
            async with open_async_store("file"):
                await asyncio.Event().wait()

        task = asyncio.create_task(hold())
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with open_store("file"):
        before = set(home().glob("runs/*"))
        asyncio.run(main())
        assert set(home().glob("runs/*")) == before != set()

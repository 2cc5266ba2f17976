import asyncio
from types import SimpleNamespace

from framebus_tools.cluster.forwarding import Forwarder


def test_messages_that_two_threads_queue_at_the_same_moment_go_out():
    forwarder, sent = Forwarder(), asyncio.Queue()

    async def subscribe(*_, **__):
        pass

    async def run():
        client = SimpleNamespace(is_connected=True, subscribe=subscribe, publish=lambda subject, _: sent.put(subject))
        task = asyncio.create_task(forwarder.run(client))
        await sent.get()  # that it is alive
        forwarder._queue.append(("first", b""))  # as far as the other thread has come
        forwarder.send("second", b"")
        subjects = [await asyncio.wait_for(sent.get(), 10) for _ in range(2)]
        task.cancel()
        return subjects

    assert asyncio.run(run()) == ["first", "second"]

"""One user's slow requests leave room for the others."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.agent.support import wait_until
from tests.server.support import SHOP, new_key, said
from tests.support import write
from wellread.server import access
from wellread.server.responses import TooManyRequestsError
from wellread.server.state import MOST_AT_ONCE, SHARED, RunManager

# Each upload is read by `wait`, which holds its thread.
SLOW_UPLOADS = """
from wellread.server.user_documents import UserDocuments
UserDocuments.upload = lambda *arguments, **options: wait()
"""


def mcp(client, tool, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return client.post("/mcp", json=call, headers={"accept": "application/json, text/event-stream"}).json()["result"]


def test_a_burst_of_one_users_runs_and_streams_turns_away_only_that_user(serve, shop):
    keys = new_key("ada"), new_key("bob")
    server = serve("--agent", shop)
    ada, bob = map(server.http, keys)
    chat = {"model": "shop", "messages": said("Hello")}

    with ThreadPoolExecutor(SHARED + 6) as pool:
        body = {"model": "shop", "task": "wait"}
        burst = list(pool.map(lambda _: ada.post("/api/runs?wait=0", json=body), range(SHARED + 6)))
    assert [each.status_code for each in burst].count(429) == 6
    assert ada.post("/v1/chat/completions", json=chat).status_code == 429
    assert ada.post("/v1/chat/completions", json=chat | {"user": "someone else"}).status_code == 429
    assert "64 runs are yours" in mcp(ada, "ask", question="Who?")["content"][0]["text"]
    assert bob.post("/v1/chat/completions", json=chat).status_code == 200
    assert not mcp(bob, "ask", question="Who?")["isError"]
    own = bob.post("/api/runs", json={"model": "shop", "task": "Hello"}).json()
    assert own["status"] == "completed"

    events = f"/api/runs/{next(each for each in burst if each.is_success).json()['run']}/events"
    with ExitStack() as streams:
        for _ in range(access.STREAMS_OF_A_USER):
            assert streams.enter_context(ada.stream("GET", events)).status_code == 200
        assert ada.get(events).status_code == 429
        assert "event: stopped" in bob.get(f"/api/runs/{own['run']}/events").text

    (shop.parent / "go").touch()
    wait_until(lambda: ada.post("/v1/chat/completions", json=chat).status_code == 200)
    wait_until(lambda: ada.get(events).status_code == 200)


def test_one_users_blocking_requests_leave_threads_for_the_others(serve, tmp_path):
    keys, shop = (new_key("ada"), new_key("bob")), write(tmp_path / "shop.py", SHOP + SLOW_UPLOADS)
    server, waiting = serve("--agent", shop), tmp_path / "waiting"
    ada, bob = map(server.http, keys)
    with ThreadPoolExecutor(64) as pool:
        try:
            sent = [pool.submit(ada.post, "/api/documents", files={"file": ("a.md", b"A")}) for _ in range(64)]
            wait_until(lambda: waiting.exists() and len(waiting.read_text().split()) >= access.THREADS_OF_A_USER)
            assert bob.get("/api/documents").status_code == 200
            assert len(waiting.read_text().split()) == access.THREADS_OF_A_USER
        finally:
            (tmp_path / "go").touch()
    assert {each.result().status_code for each in sent} == {201}


def test_shares_shrink_as_users_come_and_a_request_that_ends_frees_its_place():
    async def scenario():
        manager, end = RunManager(None), asyncio.Event()

        async def request(user):
            manager.reserve(user)
            await end.wait()

        async def admitted(user):
            tasks = [asyncio.ensure_future(request(user)) for _ in range(100)]
            await asyncio.sleep(0)
            return sum(not (each.done() and each.exception()) for each in tasks)

        counts = [await admitted(f"user {n}") for n in range(40)]
        assert counts[:4] == [64, 32, 21, 16] and sum(counts) == MOST_AT_ONCE
        with pytest.raises(TooManyRequestsError, match="256 runs"):
            manager.reserve("one more")
        end.set()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        end.clear()
        assert await admitted("user 9") == SHARED

    asyncio.run(scenario())

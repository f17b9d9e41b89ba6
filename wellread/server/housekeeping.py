"""What the server does unasked: resume what a stop left unfinished, tidy its home, and announce new proposals."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

import httpx2

from wellread.admin.tidying import TIDY_SECONDS, tidy
from wellread.errors import WellreadError
from wellread.server.state import AppState
from wellread.store import keys, proposals, spaces

log = logging.getLogger(__name__)
ANNOUNCED = "last announced proposal"
EXTRACTION_SECONDS, WEBHOOK_SECONDS, AFTER_A_FAILURE = 60, 2, 30
RESUMED_AT_ONCE = 8


async def keep_house(hub: AppState, address: str) -> None:
    tidying = partial(asyncio.to_thread, tidy, hub.database, hub.services.ingester.index_sync, hub.memory.index_sync)
    chores = [resume_runs(hub), _again_and_again(tidying, TIDY_SECONDS)]
    if hub.extractor and not hub.extractor.dispatcher:
        chores.append(_again_and_again(lambda: asyncio.to_thread(_wake_extraction, hub), EXTRACTION_SECONDS))
    chores += (
        [_again_and_again(lambda: _announce_alone(hub, address), WEBHOOK_SECONDS)] if hub.settings.webhook_url else []
    )
    await asyncio.gather(*chores)


async def resume_runs(hub: AppState) -> None:
    room = asyncio.Semaphore(RESUMED_AT_ONCE)

    async def resume(agent: str, run: str) -> None:
        async with room:
            await asyncio.wait([(await hub.work.advance(hub.agents[agent], run)).task])

    running = await asyncio.to_thread(hub.runs.list, status="running", subagents=False)
    await asyncio.gather(
        *(resume(each.agent, each.id) for each in running if each.interrupted and each.agent in hub.agents)
    )


async def _again_and_again(job: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await job()
        except WellreadError as error:
            log.warning("%s It is tried again.", error)
            await asyncio.sleep(AFTER_A_FAILURE)
        await asyncio.sleep(seconds)


def _wake_extraction(hub: AppState) -> None:
    with hub.database.reading() as connection:
        users = [each.user for each in spaces.every(connection)]
    for user in users:
        if hub.extractor:
            hub.extractor.wake(user, None)


async def _announce_alone(hub: AppState, address: str) -> None:
    with hub.database.lock("webhook").attempted(0) as is_first:  # of the servers that share the record
        if is_first:
            await _announce(hub, address)


async def _announce(hub: AppState, address: str) -> None:
    """At least once each, and without its words, since a channel has more readers than there are reviewers."""

    def news() -> list[proposals.Proposal]:
        with hub.database.reading() as connection:
            last = int(keys.value(connection, ANNOUNCED) or 0)
            return [each for each in proposals.for_reviewers(connection, waiting=True) if each.id > last]

    def mark(id_: int) -> None:
        with hub.database.writing() as connection:
            keys.set_value(connection, ANNOUNCED, str(id_))

    for each in await asyncio.to_thread(news):
        url = f"{(hub.settings.public_url or address).rstrip('/')}/review/{each.name}"
        body = {
            "event": "proposal",
            "id": each.name,
            "kind": each.kind,
            "url": url,
            "text": f"A proposal awaits review: {url}",
        }
        try:
            async with httpx2.AsyncClient(timeout=10) as client:
                status = (await client.post(hub.settings.webhook_url or "", json=body)).status_code
        except httpx2.HTTPError as error:  # its text may hold the address, which is often a secret
            raise WellreadError(f"The webhook was not reached ({type(error).__name__}). Check webhook_url.") from error
        if status >= 300:
            raise WellreadError(f"The webhook answered {status}. Check webhook_url.")
        await asyncio.to_thread(mark, each.id)

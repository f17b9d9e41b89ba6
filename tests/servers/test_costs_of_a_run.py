"""The short ways that keep a run cheap on servers are as safe as the long ones."""

import asyncio

from tests.agent.support import echoing, kinds, scripted, wait_until
from wellread.store import runs


def test_an_event_whose_commit_was_not_acknowledged_is_logged_once(monkeypatch):
    agent, _ = scripted([echoing("a"), "Done."] * 2)
    usual, try_to_append, written = kinds(agent, agent.run("Go")), runs.try_to_append, []
    monkeypatch.setattr(runs, "try_to_append", lambda *arguments: written.append(try_to_append(*arguments)))
    run = agent.run("Go")
    assert written and all(written)
    assert (run.answer, kinds(agent, run)) == ("Done.", usual)


def test_a_single_statement_gives_way_to_a_writer_a_new_lease_and_a_newer_event():
    agent, _ = scripted([])
    row, _ = agent.runs.store.header(agent.start("Go").id)
    database, event = agent.runs.store.database, runs.Event("noted", {}, {"text": "a\0\udc80"}, seq=2, at=1.5)
    with database.writing():
        assert not runs.try_to_append(database, row.id, row.lease, event)
    assert not runs.try_to_append(database, row.id, row.lease + 1, event)
    assert runs.try_to_append(database, row.id, row.lease, event)
    assert not runs.try_to_append(database, row.id, row.lease, event)
    with database.reading() as connection:
        assert (runs.events(connection, row.id, 1), runs.by_id(connection, row.id).last_seq) == ([event], 2)


def test_the_sweep_can_tell_a_queued_run_from_a_lost_one(temporal):
    agent, _ = scripted([])
    queued, _ = (agent.runs.store.header(agent.start("Go").id)[0] for _ in range(2))
    dispatcher = agent.runs.dispatcher
    asyncio.run(dispatcher.wake_run(queued.id, queued.name, "nobody"))
    assert wait_until(lambda: asyncio.run(dispatcher.runs_in_hand())) == {queued.name}

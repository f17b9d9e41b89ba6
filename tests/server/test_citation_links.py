"""Who may open a citation's link, for how long, and what it shows once its source has changed."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.server.support import new_key, said
from tests.support import write
from wellread import Memory
from wellread.errors import NotFoundError
from wellread.server import citations
from wellread.server.access import Caller, identify
from wellread.server.state import AppState
from wellread.server.user_services import UserServices

ROOF = "Who maintains the roof?"
LEASE = "The landlord maintains the roof. The door code is 4711."
ME = Caller("default")


@pytest.fixture
def lease(library, tmp_path):
    write(tmp_path / "files" / "flour.txt", "The mill delivers flour on Mondays.")
    path = write(tmp_path / "files" / "lease.txt", LEASE)
    library.ingest(path.parent)
    return path


def opener(library, question, caller=ME):
    """Asks now, and gives a function that opens the answer's first link."""
    app_state, answer = AppState(library), library.ask(question, user=caller.user)
    link = citations.link_to(UserServices(app_state, caller, ""), answer.run, answer.citations[0].n)
    token = link.removeprefix("/cite/")
    return lambda: " ".join(each.text for each in citations.open_link(app_state, token, lambda: caller).passages)


def link(server, key, user=None, **headers):
    body = {"model": "wellread", "messages": said(ROOF), "user": user}
    url = server.http(key, **headers).post("/v1/chat/completions", json=body).json()["citations"][0]["url"]
    assert url.startswith("https://wellread.example.org/cite/")
    return urlsplit(url).path


def test_a_link_opens_for_its_own_user_or_without_a_sign_in_for_a_front_ends_user(cli, serve, lease):
    ada, admin, front = new_key("ada"), new_key("root", "admin"), new_key("webui", forwards=True)
    server = serve(public_url="https://wellread.example.org/")
    own, forwarded, browser = link(server, ada), link(server, front, **{"x-wellread-user": "bob"}), server.http()

    sent_away = browser.get(own)
    assert (sent_away.status_code, urlsplit(sent_away.headers["location"]).path) == (303, "/sign-in")
    form = {"key": ada, "next": parse_qs(urlsplit(sent_away.headers["location"]).query)["next"][0]}
    assert "4711" in browser.post("/sign-in", data=form, follow_redirects=True).text
    assert "4711" in server.http(ada).get(own).text
    assert browser.get(own[:-3] + "abc").status_code == 404
    for other in (admin, new_key("ada", collections=["another"])):
        refused = server.http(other).get(own)
        assert refused.status_code == 404 and "4711" not in refused.text

    named = link(server, ada, "guest")  # only a front end's key makes links that need no sign-in
    assert [each.get(named).status_code for each in (server.http(), browser)] == [303, 200]
    assert server.http().get(link(server, front, "carl")).status_code == 200
    assert server.http().get(link(server, front)).status_code == 303  # that one is for the key's own user
    assert "4711" in server.http().get(forwarded).text
    cli.json("keys", "revoke", front)
    assert server.http().get(forwarded).status_code == 404


def test_with_no_keys_a_link_opens_only_at_a_loopback_address(serve, lease):
    server = serve(public_url="https://wellread.example.org/")
    path = link(server, None)
    assert "4711" in server.http().get(path).text
    assert server.http(host="wellread.example.org").get(path).status_code == 403


@pytest.mark.parametrize(("user", "hours"), [("webui", 168), ("bob", 24)])
def test_a_link_lasts_a_week_and_one_that_needs_no_sign_in_a_day(library, lease, monkeypatch, user, hours):
    headers = {"authorization": f"Bearer {new_key('webui', forwards=True)}", "x-wellread-user": user}
    shown, now = opener(library, ROOF, identify(AppState(library), headers, None)), int(time.time())
    monkeypatch.setattr("itsdangerous.timed.TimestampSigner.get_timestamp", lambda _: now + (hours - 1) * 3600)
    assert shown() == LEASE
    monkeypatch.setattr("itsdangerous.timed.TimestampSigner.get_timestamp", lambda _: now + (hours + 1) * 3600)
    with pytest.raises(NotFoundError, match="expired"):
        shown()


def front_ends_user(library):
    headers = {"authorization": f"Bearer {new_key('webui', forwards=True)}", "x-wellread-user": "bob"}
    return identify(AppState(library), headers, None)


def test_a_link_never_shows_what_was_edited_out(library, lease):
    shown = opener(library, ROOF, front_ends_user(library))
    library.ingest(write(lease, "The landlord maintains the roof. The shop opens at six.").parent)
    assert shown() == "The landlord maintains the roof. The shop opens at six."
    library.ingest(write(lease, "The shop opens at six.").parent)
    with pytest.raises(NotFoundError, match="changed or removed"):
        shown()


def test_a_link_alone_stays_dead_when_another_file_takes_the_name(library, lease):
    shown = opener(library, ROOF, front_ends_user(library))
    lease.unlink()
    library.ingest(lease.parent)
    library.ingest(write(lease, f"{LEASE} The safe opens with 9999.").parent)
    with pytest.raises(NotFoundError, match="changed or removed"):
        shown()


CHANGES = {
    "forgotten": lambda memory, fact: memory.forget(fact),
    "corrected": lambda memory, fact: memory.correct(fact, "I live in Porto."),
    "superseded": lambda memory, fact: memory.add("I live in Porto."),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_link_to_a_memory_ends_with_it(library, change):
    with Memory() as memory:
        fact = memory.add("I live in Berlin.").id
        shown = opener(library, "Where do I live?")
        assert "Berlin" in shown()
        CHANGES[change](memory, fact)
    with pytest.raises(NotFoundError, match="changed or removed"):
        shown()


def test_an_answer_about_the_past_links_to_the_memory_that_held_then(library):
    told = [("I live in Berlin.", "2020-03-01"), ("I live in Porto.", "2023-03-01")]
    with Memory() as memory:
        memory.add_messages({"id": at, "thread": at, "role": "user", "content": text, "at": at} for text, at in told)
    assert "Berlin" in opener(library, "Where did I live in 2021?")()

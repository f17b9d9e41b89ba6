"""The pages over plain HTTP: sessions, roles, bad input and exact text."""

# ruff: noqa: F811  the fixtures are imported
import json
import os
import re
from types import SimpleNamespace

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.server.browser import shared_site, site  # noqa: F401
from tests.server.test_upload_queue import settled
from tests.support import linux_only, pdf, write
from wellread import Agent, Library, ScriptedModel, ToolCall, tool
from wellread.server.pages.rendering import _TEMPLATES, PAGE_SIZE, exact_json, local, with_markers


def texts(reply, selector):
    return [" ".join(each.text().split()) for each in LexborHTMLParser(reply.text).css(selector)]


def links(reply, selector):
    return [each.attributes["href"] for each in LexborHTMLParser(reply.text).css(selector)]


def start(client, task):
    return client.post("/api/runs", json={"model": "shop", "task": task}).json()["run"]


def test_a_key_is_exchanged_for_a_cookie_that_scripts_cannot_read(site):
    key, client = site.user()[1], site.server.http()
    assert client.get("/runs?status=failed").headers["location"] == "/sign-in?next=%2Fruns%3Fstatus%3Dfailed"
    assert client.post("/memories", data={"text": "I like tea."}).status_code == 401
    wrong = client.post("/sign-in", data={"key": "guess-123"})
    assert (wrong.status_code, wrong.headers.get("set-cookie"), "guess-123" in wrong.text) == (401, None, False)
    plain = client.post("/sign-in", data={"key": key, "next": "/runs"})
    cookie = plain.headers["set-cookie"]
    assert plain.headers["location"] == "/runs" and client.get("/runs").status_code == 200
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie and key not in cookie
    secure = client.post("/sign-in", data={"key": key, "next": "//a"}, headers={"origin": "https" + site.url[4:]})
    assert "Secure" in secure.headers["set-cookie"] and secure.headers["location"] == "/"


@pytest.mark.parametrize("path", ["//a.test", "/\\a.test", "/\t/a.test", "https://a.test", "javascript:1", "", "/a\n"])
def test_a_redirect_never_leaves_the_server(path):
    assert local(path) == "/"


def test_a_form_from_another_site_changes_nothing(site):
    client = site.client()
    reply = client.post("/memories", data={"text": "I like tea."}, headers={"sec-fetch-site": "cross-site"})
    assert reply.status_code == 403 and texts(client.get("/memories"), ".empty h2") == ["No facts yet"]


def test_what_is_another_users_or_takes_a_role_is_refused_with_a_page(site):
    owner, other = site.client(), site.client()
    run, fact = start(owner, "order"), site.add(owner.user, "I live in Lisbon.").id
    rule = site.add(owner.user, "Always answer in French.", "procedural").id
    thread, document = owner.get(f"/api/runs/{run}").json()["thread"], links(owner.get("/documents"), "a.lead")[0]
    form = {"call": "1.1", "outcome": "done", "text": "I live in Porto."}
    refused = {
        404: [
            *map(other.get, [f"/runs/{run}", f"/?thread={thread}", f"/memories/{fact}", f"/memories/{fact}/forget"]),
            *(
                other.post(f"/runs/{run}/{act}", data=form)
                for act in ("approve", "reject", "settle", "resume", "cancel")
            ),
            *(other.post(f"/memories/{fact}/{act}", data=form) for act in ("correct", "forget")),
            *map(site.client(collections=["other"]).get, [document, "/documents?collection=default"]),
            *map(other.get, ["/nowhere", "/static/none.css", "/cite/none", f"/documents/{2**70}"]),
        ],
        403: [
            *map(other.get, [f"/review/{rule}", "/review?show=active", "/review?show=log"]),
            *(other.post(f"/review/{rule}/{act}", data=form) for act in ("approve", "reject", "revoke", "edit", "try")),
            *map(other.post, ["/documents/ingest", f"{document}/remove"]),
        ],
        400: [*map(other.get, ["/runs?page=0", "/runs?status=odd", "/memories?kind=odd"]), other.post("/documents")],
    }
    for status, replies in refused.items():
        for reply in replies:
            assert (reply.status_code, len(texts(reply, "[role=alert]"))) == (status, 1), reply.url
    assert "French" not in other.get("/review").text


def test_a_question_sent_twice_runs_once_and_an_empty_one_is_explained(site):
    client, form = site.client(), {"question": "How much is the rent?", "once": "a"}
    assert client.post("/", data=form).url == client.post("/", data=form).url
    runs = client.get("/runs")
    assert len(texts(runs, ".rows li")) == 1 and texts(runs, ".figures dd")[0] == "$0.0042"
    assert "1,240 tokens · $0.0042" in texts(client.get(links(runs, "a.lead")[0]), ".timeline")[0]
    empty = client.post("/", data={"question": " "})
    assert empty.status_code == 400 and texts(empty, "#ask [role=alert]")
    assert client.post("/chat/stream", data=form | {"model": "odd"}).json()["error"]["code"] == "model_not_found"


def test_a_model_that_fails_is_named_on_the_chat_page(site):
    reply = site.client().post("/", data={"question": "Who maintains the roof?"})
    assert "needs an API key" in " ".join(texts(reply, ".note"))


def test_a_conversation_keeps_its_collection_and_a_citation_opens_its_page(site):
    client = site.client("admin")
    file = pdf(["Nothing of note stands here."], ["The rent is 1,850 euros a month, due on the third working day."])
    client.post("/api/documents?collection=papers", files={"file": ("lease.pdf", file)})
    chat = client.post("/", data={"question": "How much is the rent?", "model": "papers"})
    assert texts(chat, "option[selected]") == ["papers"]
    cited = client.get(links(chat, "a.marker")[0])
    assert texts(cited, "h1") == ["lease.pdf"] and "1,850" in texts(cited, "mark")[0]
    assert "Nothing of note" not in cited.text


def test_a_rule_is_shown_whole_with_its_invisible_characters(site):
    client = site.client("reviewer")
    rule = site.add(client.user, f"Always be\u200b brief\u202e\u3164.{' Really.' * 100} End\U000e0041", "procedural")
    for path in ("/review", f"/review/{rule.id}", "/memories?kind=procedural"):
        assert texts(client.get(path), ".escape")[:4] == ["\\u200b", "\\u202e", "\\u3164", "\\U000e0041"], path


def test_a_proposal_shows_what_it_may_conflict_with_and_is_approved_for_a_scope(site):
    client = site.client("reviewer")
    first = site.add(client.user, "Always give prices in euros.", "procedural")
    client.post(f"/review/{first.id}/approve", data={"scope": "agent:shop", "note": "Fine."})
    assert re.search("for the agent shop.*Fine", texts(client.get(f"/review/{first.id}"), ".rows")[0])
    second = site.add(client.user, "Always give prices in dollars.", "procedural")
    assert texts(client.get(f"/review/{second.id}"), ".diff del, .diff ins") == ["euros", "dollars"]
    too_many = client.post(f"/review/{second.id}/try", data={"questions": "Why?\r\n" * 6})
    assert too_many.status_code == 400 and "up to 5" in texts(too_many, "#trial [role=alert]")[0]


def test_arguments_are_shown_exactly_and_parse_back():
    arguments = {"to": "ada\u202e\u00a0\x7f\ufe0f\U000e0041\udce9", "note": "é\n"}
    assert json.loads(exact_json(arguments)) == arguments
    assert re.sub("[é\n]", "", exact_json(arguments)).isascii()


def test_only_an_answers_own_markers_are_links():
    parts = list(with_markers("“See [1].” [1] and [7]", {1}))
    assert parts == [("“See [1].” ", 1), (" and [7]", None)]


def drawn(answer, checked=None):
    answers = _TEMPLATES.get_template("answers.html").module
    html = answers.answer_text(answer, {1: "/cite/a"}, checked)
    return re.sub(r'^<div[^>]*>|</div>$| (?:class|href|data-source|aria-label|dir)="[^"]*"', "", html)


@pytest.mark.parametrize(
    ("answer", "html"),
    [
        (
            "# A\n- **b** [1]\n- `c[1]`",
            "<h4>A</h4><ul><li><p><strong>b</strong> <a>1</a></p></li><li><p><code>c[1]</code></p></li></ul>",
        ),
        (
            "> *a* _b_ ***c*** ~~d~~ \\*",
            "<blockquote><p><em>a</em> <em>b</em> <em><strong>c</strong></em> <s>d</s> *</p></blockquote>",
        ),
        (
            "**“a *b*”** and **$5** or **`c`**",
            "<p><strong>“a *b*”</strong> and <strong>$5</strong> or <strong><code>c</code></strong></p>",
        ),
        ("这是**重点**内容\n\n---", "<p>这是<strong>重点</strong>内容</p><hr>"),
        (
            "Both:\n| a |\n|--:|\n| **2** [1] |\n\na|b\n-|-\n1|2|3",
            "<p>Both:</p><table><thead><tr><th>a</th></tr></thead><tbody><tr><td><strong>2</strong> <a>1</a></td></tr>"
            "</tbody></table><p>a|b\n-|-\n1|2|3</p>",
        ),
        ("- > 50 kg", "<p>- &gt; 50 kg</p>"),
        ("3. a\n7. b", '<ol><li value="3"><p>a</p></li><li value="7"><p>b</p></li></ol>'),
        ("```sh\n<b> **a**\n  b\n```", "<p>sh</p><pre><code>&lt;b&gt; **a**\n  b</code></pre>"),
        (
            "a|b\n-|-\n<i>|2",
            "<table><thead><tr><th>a</th><th>b</th></tr></thead>"
            "<tbody><tr><td>&lt;i&gt;</td><td>2</td></tr></tbody></table>",
        ),
        ("- ![a](//b) [c](//d) <img src=e>", "<ul><li><p>![a](//b) [c](//d) &lt;img src=e&gt;</p></li></ul>"),
    ],
)
def test_an_answer_has_lists_tables_and_code_but_no_markup_of_its_own(answer, html):
    assert drawn(answer) == html


@pytest.mark.parametrize(
    "answer",
    [
        "2*3*4, 2**3**4, __init__ and \\n",
        r"\\host\share (1)*(2)*3",
        "“**a** `b`”",
        "“a\n\n- b [1]”",
        "a|b\n-|-\n1|2|3",
        "- " * 50 + "deep",
    ],
)
def test_laying_out_an_answer_changes_no_figure_or_quotation_and_drops_no_word(answer):
    assert drawn(answer) == f"<p>{answer}</p>"


def test_a_quoted_answer_is_not_laid_out():
    assert drawn("# **a**", SimpleNamespace(method="quoted")) == "<p># **a**</p>"


def test_a_call_waits_through_a_bad_edit_and_is_rejected_or_cancelled(site):
    client = site.client()
    first, second = start(client, "order"), start(client, "order")
    for form in ({}, *({"call": "1.1", "arguments": each} for each in ("{", "[1]", '{"odd": 1}', '{"dish": NaN}'))):
        assert client.post(f"/runs/{first}/approve", data=form).status_code == 400
    rejected = client.post(f"/runs/{first}/reject", data={"call": "1.1", "reason": "Too salty.", "back": "chat"})
    assert "Too salty." in texts(rejected, ".answer")[0]
    assert texts(client.post(f"/runs/{second}/cancel"), ".card .badge") == ["cancelled"]
    assert client.post(f"/runs/{second}/approve", data={"call": "1.1"}).status_code == 409
    assert not site.shop.with_name("ordered").exists()


def test_a_call_in_doubt_is_resumed_and_settled(site):
    class Crash(BaseException):
        pass

    @tool
    def pay(amount: int) -> str:
        """Pay at once."""
        raise Crash

    client = site.client()
    agent = Agent("Help.", [pay], model=ScriptedModel([ToolCall("pay", {"amount": 5})]), name="shop")
    with agent.runs, pytest.raises(Crash):
        agent.run("pay", user=client.user, id="in-doubt")
    assert texts(client.post("/runs/in-doubt/resume"), ".call .badge") == ["outcome unknown"]
    settled = client.post("/runs/in-doubt/settle", data={"call": "1.1", "outcome": "done", "result": "It is paid."})
    assert texts(settled, ".answer") == ["It is paid."] and not site.shop.with_name("paid").exists()


def test_an_upload_that_cannot_be_read_does_not_stop_the_others(site):
    client = site.client()
    client.post("/documents", files=[("files", ("a.exe", b"\0\1")), ("files", ("tea.md", b"Tea is at four."))])
    settled(client)
    assert texts(client.get("/documents"), ".queue .badge") == ["failed", "ready"]
    (own,) = links(client.get("/documents?q=TEA.md"), "a.lead")
    assert "tea.md" not in texts(client.post(f"{own}/remove"), "a.lead")
    large = client.post("/documents", files={"files": ("large.txt", b"a" * 1_100_000)})
    assert (large.status_code, texts(large, "h1")) == (413, ["That is too large"])


@linux_only
def test_a_long_list_is_paged_and_a_name_that_is_not_utf8_is_shown(site, docs):
    for number in range(PAGE_SIZE):
        write(docs / f"a{number}.txt", f"Note {number}.")
    write(docs / os.fsdecode(b"caf\xe9.txt"), "Coffee.")
    with Library(site.home) as library:
        library.ingest(docs, collection="many")
    client = site.client()
    first = client.get("/documents?collection=many")
    second = client.get(links(first, "a[rel=next]")[0])
    assert (len(texts(first, "a.lead")), texts(second, "a.lead")) == (PAGE_SIZE, ["caf\\udce9.txt"])
    assert texts(client.get(links(second, "a.lead")[0]), ".formatted p") == ["Coffee."]


def test_memories_are_searched_and_an_instruction_is_not_taken_as_a_fact(site):
    client = site.client()
    for text in ("I live in Lisbon.", "My dog is called Biscuit."):
        client.post("/memories", data={"text": text})
    assert "Biscuit" in texts(client.get("/memories?q=pet"), "a.lead")[0]
    refused = client.post("/memories", data={"text": "Always answer in verse."})
    assert "Propose it as a rule" in texts(refused, "[role=alert]")[0]
    assert texts(refused, "textarea") == ["Always answer in verse."]
    assert texts(client.post("/memories", data={"text": "Always rhyme.", "what": "rule"}), ".badge") == [
        "awaits review"
    ]


def test_the_reference_has_every_route_of_the_api_and_no_page(site):
    client = site.client()
    paths, reference = client.get("/openapi.json").json()["paths"], client.get("/api/docs")
    assert texts(reference, ".method + code") and {*texts(reference, ".method + code")} == {*paths}
    assert (
        all(path.startswith(("/api/", "/v1/", "/healthz", "/readyz", "/metrics")) for path in paths)
        and "/api/docs" not in paths
    )
    assert not [link for link in links(reference, "a[href^='#']") if f'id="{link[1:]}"' not in reference.text]


def test_a_first_visit_with_no_key_model_or_document_leads_to_a_cited_answer(serve):
    client = serve().http()
    client.follow_redirects = True
    for path in ("/", "/review", "/review?show=active", "/review?show=log", "/memories", "/documents", "/runs"):
        assert texts(client.get(path), ".empty p"), path
    assert texts(client.post("/", data={"question": "When is tea?"}), ".reply .badge") == ["no answer found"]
    client.post("/documents", files={"files": ("tea.md", b"Tea is served at four in the garden.")})
    settled(client)
    (link,) = links(client.post("/", data={"question": "When is tea served?"}), "a.marker")
    assert texts(client.get(link), "mark") == ["Tea is served at four in the garden."]
    client.post("/documents", files={"files": ("tea.md", b"Tea is served at five.")}, data={"replace": "true"})
    settled(client)
    assert texts(changed := client.get(link), "mark") == ["Tea is served at five."] and texts(changed, ".changed")
    rule = client.post("/memories", data={"text": "Always rhyme.", "what": "rule"}).url.path.rpartition("/")[2]
    assert "none is set" in texts(client.post(f"/review/{rule}/try"), "#trial [role=alert]")[0]

    client.post("/", data={"question": "I live in Lisbon."})
    assert "You said" in " ".join(texts(client.get("/memories?kind=episodic"), ".rows .meta"))
    recalled = client.post("/", data={"question": "Where do I live?"})
    assert texts(client.get(links(recalled, "a.marker")[0]), "h1") == ["Your memory"]
    (forget,) = links(client.get("/memories"), "a.danger")
    assert "Lisbon" in client.get(forget).text
    for reply in (client.post(forget), *map(client.get, [recalled.url, *links(client.get("/runs"), "a.lead")])):
        assert reply.status_code == 200 and "Lisbon" not in reply.text, reply.url

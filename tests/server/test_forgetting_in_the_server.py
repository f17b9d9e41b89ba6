from selectolax.lexbor import LexborHTMLParser

from tests.server.support import new_key


def test_the_confirmation_lists_what_goes_and_holds_only_for_that_list(serve, memory, library):
    library.ask("I live in Oslo.")
    library.ask("I live in Zanzibar. The spare key is under the blue pot.")
    (fact,) = memory.list(kind="semantic")
    client, address = serve().http(), f"/memories/{fact.id}/forget"
    page = LexborHTMLParser(client.get(address).text)
    assert [each.text() for each in page.css("main li p.text")] == ["I live in Zanzibar."] * 2 + ["I live in Oslo."]
    assert page.css_first("main li a").text().endswith("blue pot.")
    assert client.delete(f"/api/memories/{fact.id}?dry_run=true").json()["texts"][fact.id] == fact.text

    library.ask("I still live in Zanzibar.")
    late = client.post(address, data={"seen": page.css_first("[name=seen]").attributes["value"]})
    assert late.status_code == 409 and "still live" in late.text and memory.list(kind="semantic")[0].id == fact.id
    done = client.post(address, data={"seen": LexborHTMLParser(late.text).css_first("[name=seen]").attributes["value"]})
    assert "Zanzibar" not in done.text and [each.text for each in memory.list(kind="semantic")] == ["I live in Oslo."]


def test_a_user_asks_and_a_reviewer_erases(serve, memory):
    fact = memory.review.approve(memory.add("The offsite is in Zanzibar", team=True, user="ada").id, by="rita")
    keys, server = (new_key("ada"), new_key("rita", "reviewer")), serve()
    ada, rita = map(server.http, keys)
    assert "Ask a reviewer" in ada.get(f"/memories/{fact.id}/forget").text
    for _ in range(2):
        assert ada.delete(f"/api/memories/{fact.id}?ask_reviewer=true").json()["referred"] == [fact.id]
    (request,) = rita.get("/api/proposals").json()["proposals"]
    assert "Request to erase" in rita.get("/review").text and memory.why(fact.id).memory.status == "active"
    assert ada.post(f"/api/proposals/{request['id']}/approve").status_code == 403
    assert "cannot be undone" in rita.get(f"/review/{request['id']}").text
    shown = rita.post(f"/review/{request['id']}/approve", data={"seen": "proposed"}, follow_redirects=True)
    assert shown.status_code == 200 and "Zanzibar" not in shown.text and memory.list(user="bob") == []
    assert rita.post(f"/api/proposals/{request['id']}/reject").status_code == 409

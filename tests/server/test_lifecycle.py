import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2

from tests.agent.support import wait_until
from tests.memory.support import facts, line
from tests.server.support import said
from tests.support import posix_only, write
from wellread import Memory, Runs


def is_listening(server):
    try:
        return server.http().get("/healthz").status_code == 200
    except httpx2.TransportError:
        return False


@posix_only
def test_sigterm_lets_a_request_finish(serve, shop):
    server = serve("--agent", shop)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(server.openai().chat.completions.create, model="shop", messages=said("wait"))
        wait_until((shop.parent / "waiting").exists)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(server))
        (shop.parent / "go").touch()
        assert asking.result().choices[0].message.content == "Went."
    assert server.process.wait(60) == 0


def test_a_restart_resumes_runs_and_extraction(served, serve, shop, home):
    cello = "My evenings go to the cello."
    first = serve("--agent", shop)
    run = first.http().post("/api/runs?wait=0", json={"task": "wait", "model": "shop"}).json()["run"]
    wait_until((shop.parent / "waiting").exists)
    first.process.kill()
    first.process.wait()
    (shop.parent / "go").touch()
    served(lambda body: {"facts": [{"quote": cello, "fact": cello}]})
    with Memory(home) as memory:
        assert memory.add_messages([line(cello)]).queued == 1
        serve("--agent", shop)
        wait_until(lambda: Runs(home).get(run).answer == "Went." and facts(memory) == [cello])


def test_a_webhook_announces_each_proposal_once_without_its_words(serve, memory):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        first = memory.add("Answer in French.", "procedural")
        server = serve(webhook_url=f"http://127.0.0.1:{hook.server_port}/hook")
        wait_until(lambda: posts)
        second = memory.add("Cite pages.", "procedural")
        wait_until(lambda: len(posts) > 1)
        hook.shutdown()
    assert [each["url"] for each in posts] == [f"{server.url}/review/{each.id}" for each in (first, second)]
    assert "French" not in str(posts)


def test_a_start_that_cannot_work_says_why(cli, serve, shop):
    port = serve().url.rpartition(":")[2]
    assert "another --host or --port" in cli.json("serve", "--port", port, status=1)["error"]
    assert "Two agents" in cli.json("serve", "--agent", shop, "--agent", shop, status=2)["error"]


@posix_only
def test_a_stream_that_outlasts_the_drain_is_told_so(serve, shop):
    with shop.open("a") as file:
        file.write("\nfrom wellread.server import app, serving\nserving.DRAIN_SECONDS, app.DRAIN_SECONDS = 2, 0.1\n")
    server = serve("--agent", shop)
    with ThreadPoolExecutor() as pool:
        body = {"model": "shop", "messages": said("wait"), "stream": True}
        asking = pool.submit(server.http().post, "/v1/chat/completions", json=body)
        wait_until((shop.parent / "waiting").exists)
        server.process.send_signal(signal.SIGTERM)
        assert "goes on when it starts again" in asking.result().text
    (shop.parent / "go").touch()
    assert server.process.wait(60) == 0


@posix_only
def test_a_watching_server_follows_its_paths_and_later_collections(serve, library, docs, tmp_path):
    server = serve("--watch", docs, rate_limit=10**6)
    http = server.http()

    def finds(word, collection="default"):
        return (
            http.post("/api/search", json={"query": word, "collection": collection, "mode": "bm25"}).json().get("hits")
        )

    write(docs / "a.md", "About wombats.")
    wait_until(lambda: finds("wombats"))
    library.ingest(write(tmp_path / "other" / "b.md", "About newts.").parent, collection="other")
    write(tmp_path / "other" / "b.md", "About tapirs.")
    wait_until(lambda: finds("tapirs", "other"))
    assert http.head("/healthz").status_code == 200
    assert "lacks /v1" in http.post("/chat/completions", json={}).json()["error"]["message"]
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(60) == 0

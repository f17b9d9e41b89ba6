"""One server for a module's tests of the pages, and Chromium to visit it. Each test has users of its own."""

import os
import re
import secrets
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.support import SHOP, Server, new_key
from tests.standin import Answer, HttpError, StandIn
from tests.stores import fresh_store, only
from tests.support import NOTES, write
from wellread import Library, Memory

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
MARKUP = '<img src="/static/none.png"><script>document.title = "run"</script> ![a](/static/none.png)'
GREETING = "Hello!"
# For a word of the question, the sentences of the answer, each with a word of the passage that bears it out.
ANSWERS = {
    "rent": [("The rent is 1,850 euros a month, due on the third working day", "1,850")],
    "deposit": [("The deposit of 5,550 euros is returned within 30 days of handing back the keys", "5,550")],
    "sourdough": [
        ("The shaped loaves proof for 14 hours in the cold room at 4 °C", "14 hours"),
        ("Sourdough is baked at 245 °C for 38 minutes", "245"),
    ],
}


def _script(request):
    prompt = "\n\n".join(str(each["content"]) for each in request["messages"])
    if "You keep notes about the user" in prompt:
        return {"facts": [], "instructions": []}
    last = next(each["content"] for each in reversed(request["messages"]) if each["role"] == "user")
    question = last.strip().rsplit("\n", 1)[-1]
    if "the roof" in question:
        return HttpError(401, "The model's key is wrong.")
    passages = re.findall(r"(?s)\[(\d+)\] (.*?)(?=\n\n\[\d+\] |\Z)", last)
    sentences = [
        f"{sentence} [{next(n for n, text in passages if words in text)}]."
        for word, answer in ANSWERS.items()
        if word in question
        for sentence, words in answer
    ]
    text = " ".join([GREETING] * ("begin with a greeting" in prompt) + sentences)
    if "slowly" in question:
        return Answer(f"{text} The tenant maintains", end="hang")
    return Answer(text or "The documents do not say.", usage=(1200, 40))


class Site:
    """The example notes, the agent `shop`, and a model that answers a few questions about the notes."""

    def __init__(self, folder, model):
        self.home, self.shop, self.model = folder / "home", write(folder / "shop" / "shop.py", SHOP), model
        with Library(self.home) as library:
            library.ingest(NOTES)
        settings = {"model": "openai:any", "base_url": model.url, "window": 16000, "price": "3,15", "retries": 0}
        self.server = Server("--agent", self.shop, home=self.home, rate_limit=10_000, max_upload_mb=1, **settings)
        self.url, self.close = self.server.url, self.server.close

    def user(self, role="user", collections=None):
        name = f"{role}-{secrets.token_hex(3)}"
        return name, new_key(name, role, collections)

    def client(self, role="user", collections=None):
        """It is signed in, and sends what a browser sends with a form."""
        client = self.server.http(origin=self.url)
        client.user, key = self.user(role, collections)
        assert client.post("/sign-in", data={"key": key}).status_code == 303
        client.follow_redirects = True
        return client

    def add(self, user, text, kind="semantic", **options):
        with Memory(self.home, user=user) as memory:
            return memory.add(text, kind, **options)


def serving(kind, script):
    """Makes the fixture `shared_site`, for a module that needs another site than `Site`."""

    @pytest.fixture(scope="module")
    def shared_site(tmp_path_factory):
        with fresh_store() as store, StandIn(script) as model:
            with only(store):
                started = kind(tmp_path_factory.mktemp("site"), model)
            with closing(started):
                yield started, store

    return shared_site


shared_site = serving(Site, _script)


@pytest.fixture
def site(shared_site):
    site, store = shared_site
    with only(store | {"WELLREAD_HOME": site.home}):
        yield site


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        if os.environ.get("REQUIRE_BROWSER"):
            pytest.fail("REQUIRE_BROWSER is set, and there is no chromium on PATH.")
        pytest.skip("There is no chromium on PATH. Set REQUIRE_BROWSER to make that a failure.")
    expect.set_options(timeout=20_000)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=FLAGS)) as it,
    ):
        yield it


@pytest.fixture
def visit(chromium, site):
    """Signs in through the form. Chromium reports a breach of the content security policy as a console error."""
    contexts, faults = [], []

    def signed_in(key, path="/", **options):
        contexts.append(chromium.new_context(base_url=site.url, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(f"{site.url}/") or faults.append(request.url))
        page.goto(path)
        page.get_by_label("Your key").fill(key)
        page.keyboard.press("Enter")
        page.wait_for_url(site.url + path)
        return page

    yield signed_in
    for each in contexts:
        each.close()
    assert faults == []

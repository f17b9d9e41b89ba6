"""A real server in a process of its own, and clients for it."""

import json
import os
from contextlib import closing

import httpx2
import openai

from tests.agent.support import wait_until
from tests.forking import Forked
from wellread.settings import load_settings
from wellread.store import keys, open_database

RENT = "The rent is 1,850 euros a month [1]."
# Its model is part of the file, so it needs no server. `pay` leaves a line in a file for each time that it ran.
SHOP = '''
import pathlib, time
from wellread import Agent, ScriptedModel, ToolCall, tool

HERE = pathlib.Path(__file__).parent

def leave(name):
    with open(HERE / name, "a") as file:
        file.write("once\\n")

@tool
def pay(amount: int) -> str:
    """Pay at once."""
    leave("paid")
    return f"Paid {amount}."

@tool(approval=True)
def order(dish: str) -> str:
    """Order a dish."""
    leave("ordered")
    return f"Ordered {dish}."

@tool(effects="none")
def wait() -> str:
    """Wait until a file named `go` exists."""
    leave("waiting")
    while not (HERE / "go").exists():
        time.sleep(0.02)
    return "Went."

def script(request):
    last = request.messages[-1]
    calls = {"pay": ToolCall("pay", {"amount": 5}), "order": ToolCall("order", {"dish": "soup"})}
    calls["wait"] = ToolCall("wait")
    heard = " | ".join(each.text for each in request.messages if each.text)
    return last.text if last.role == "tool" else calls.get(last.text, f"Heard: {heard}")

agent = Agent("Help.", [pay, order, wait], model=ScriptedModel(script), name="shop")
'''


def new_key(user, role="user", collections=None, *, forwards=False):
    """As `keys create`, in the home of WELLREAD_HOME, without the cost of a process."""
    with closing(open_database(load_settings())) as database, database.writing() as connection:
        return keys.create(connection, user, role, collections, forwards=forwards)[1]


def said(*texts):
    """A conversation in which the user and the assistant take turns."""
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


class Server:
    def __init__(self, *flags, **settings):
        variables = {f"WELLREAD_{name.upper()}": str(value) for name, value in settings.items()}
        self.process = Forked(["serve", "--port", "0", "--json", *flags], variables, os.getcwd())
        wait_until(lambda: "\n" in self.process.read("out") or self.process.poll() is not None, 600)
        first = json.loads(self.process.read("out").partition("\n")[0])
        assert "url" in first, first
        self.url, self._clients = first["url"], []

    @property
    def log(self):
        return self.process.read("err")

    def http(self, key=None, **headers):
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        self._clients.append(httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False))
        return self._clients[-1]

    def openai(self, key="unused", **options):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, http_client=self.http(), **options)

    def close(self):
        for client in self._clients:
            client.close()
        self.process.kill()
        log = self.process.finished().stderr
        assert "Traceback" not in log, log

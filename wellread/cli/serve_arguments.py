"""The flags of `serve`, `worker`, `mcp`, `keys`, `users` and `usage`."""

import argparse
from collections.abc import Callable

from wellread.cli.memory_arguments import AddCommand

ROLES = ["user", "reviewer", "admin"]


def add_serving(command: AddCommand, actions_of: Callable[[argparse.ArgumentParser], AddCommand]) -> None:
    serve = command("serve", "serve the chat endpoint, the pages, the REST API and MCP")
    serve.add_argument("--host", default="127.0.0.1", help="any other than loopback needs a key (default: 127.0.0.1)")
    serve.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    serve.add_argument(
        "--agent", action="append", default=[], metavar="FILE.py", help="also serve this agent; repeatable"
    )
    serve.add_argument(
        "--watch", nargs="*", metavar="PATH", help="follow edits in all that was ingested, and in these paths"
    )
    worker = command("worker", "take runs, extraction and ingests from Temporal")
    worker.add_argument(
        "--agent", action="append", default=[], metavar="FILE.py", help="also run this agent; repeatable"
    )
    worker.add_argument(
        "--concurrency", type=int, default=8, metavar="N", help="runs at once, of each agent (default: 8)"
    )
    worker.add_argument("--no-ingest", action="store_true", help="for a machine that does not have the files")
    worker.add_argument("--port", type=int, help="serve /metrics, /healthz and /readyz there, with no key")
    worker.add_argument("--host", default="127.0.0.1", help="for that port (default: 127.0.0.1)")
    mcp = command("mcp", "serve MCP on standard input and output")
    mcp.add_argument("--user", default="default", help="whose memory")
    mcp.add_argument(
        "--local-client", action="store_true", help="the client's model is local, so it may have local-only text"
    )

    key = actions_of(command("keys", "create, list and revoke the server's keys"))
    create = key("create", "make a key, which is shown only this once")
    create.add_argument("--user", default="default", help="whose key it is")
    create.add_argument("--front-end", action="store_true", help="trust it to name its own users in a header")
    key("list", "list the keys")
    key("revoke", "end a key, with its sessions and links").add_argument("id", metavar="ID", help="or the key itself")

    user = actions_of(command("users", "set what the users of a trusted front end may do"))
    member = user("set", "set a forwarded user's role and collections")
    member.add_argument("user", metavar="USER")
    user("list", "list the forwarded users that have been set")
    for each in (create, member):
        each.add_argument("--role", choices=ROLES, default="user", help="default: user")
        each.epilog = "Repeat --collection to name what may be read. Without it, that is every collection."

    usage = command("usage", "report a month's spending on language models")
    usage.add_argument("--month", metavar="YYYY-MM", help="default: this one, in UTC")
    usage.add_argument("--user", help="default: everyone")

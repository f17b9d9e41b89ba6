"""`serve`."""

from argparse import Namespace

from wellread.cli import agents
from wellread.cli.arguments import setting_flags
from wellread.cli.streams import note, print_json
from wellread.library import Library
from wellread.server.serving import serve


def run(arguments: Namespace) -> int:
    def announce(address: str, has_keys: bool) -> None:
        access = "Requests need a key." if has_keys else "There are no keys, so it serves this machine alone."
        note(f"Wellread is at {address}, and chat clients use {address}/v1. {access}")
        if "json" in arguments:
            print_json({"url": address})

    with Library(**setting_flags(arguments)) as library:
        served = [agents.from_file(arguments, file) for file in arguments.agent]
        serve(library, served, arguments.host, arguments.port, announce, arguments.watch)
    return 0

"""`serve`."""

import logging
from argparse import Namespace

from wellread.cli import agents
from wellread.cli.arguments import setting_flags
from wellread.cli.streams import print_json
from wellread.library import Library
from wellread.server.serving import serve
from wellread.telemetry import as_json_lines

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    def announce(address: str, has_keys: bool) -> None:
        access = "Requests need a key." if has_keys else "There are no keys, so it serves this machine alone."
        log.info("Wellread is at %s, and chat clients use %s/v1. %s", address, address, access)
        if "json" in arguments:
            print_json({"url": address})

    with Library(**setting_flags(arguments)) as library:
        settings = library.services.settings
        if settings.log_format == "json":
            as_json_lines()
        if settings.temporal_address and settings.has_own_model:
            log.warning("With --model, runs stay in this process. To leave them to workers, set WELLREAD_MODEL.")
        served = [agents.from_file(arguments, file) for file in arguments.agent]
        serve(library, served, arguments.host, arguments.port, announce, arguments.watch)
    return 0

"""`worker`."""

import asyncio
import logging
from argparse import Namespace
from contextlib import ExitStack

from wellread.admin.health import HealthChecks
from wellread.agent.runs import dispatcher_of
from wellread.cli import agents
from wellread.cli.arguments import setting_flags
from wellread.cli.streams import print_json
from wellread.library import Library
from wellread.settings import positive_number
from wellread.telemetry import as_json_lines
from wellread.temporal.probes import answering_probes
from wellread.temporal.serving import work

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    concurrency, address = positive_number("--concurrency", arguments.concurrency), None

    def announce(routes: list[str]) -> None:
        probes = f" Its metrics are at {address}/metrics." if address else ""
        log.info("The worker is ready for these agents: %s.%s", ", ".join(routes), probes)
        if "json" in arguments:
            print_json({"agents": routes, "url": address})

    with Library(**setting_flags(arguments)) as library, ExitStack() as stack:
        ingester = library.services.ingester
        if ingester.settings.log_format == "json":
            as_json_lines()
        served = [agents.from_file(arguments, file) for file in arguments.agent]
        if arguments.port is not None:
            health = HealthChecks(ingester, dispatcher_of(library.services.assistant.runs))
            address = stack.enter_context(answering_probes(health, arguments.host, arguments.port))
        asyncio.run(work(library, served, concurrency, announce, ingests=not arguments.no_ingest))
    return 0

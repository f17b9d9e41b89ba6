"""Which descriptions of MCP tools may be offered to a model."""

from collections.abc import Mapping

import sqlalchemy as sa

from wellread.store.tables import consents


def of_server(connection: sa.Connection, server: str) -> dict[str, tuple[str, bool]]:
    """Each tool's description, and whether a person has reviewed it."""
    rows = connection.execute(sa.select(consents).filter_by(server=server))
    return {row.tool: (row.description, row.reviewed) for row in rows}


def give(connection: sa.Connection, server: str, descriptions: Mapping[str, str], *, reviewed: bool) -> None:
    for tool, description in descriptions.items():
        connection.execute(sa.delete(consents).filter_by(server=server, tool=tool))
        connection.execute(
            sa.insert(consents).values(server=server, tool=tool, description=description, reviewed=reviewed)
        )

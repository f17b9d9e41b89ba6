"""The bytes of uploads, the names and scopes of conversations, and sign-ins through OpenID Connect.

It imports nothing from Wellread, so that it does the same whatever the tables and queries become later.
"""

revision = "10"
down_revision = "9"


def upgrade() -> None:
    _add_uploads()
    _add_conversations()
    _add_sign_ins()


def _add_uploads() -> None:
    pass


def _add_conversations() -> None:
    pass


def _add_sign_ins() -> None:
    pass

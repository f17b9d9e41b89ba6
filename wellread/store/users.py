"""The names of the users that a key's user has under them."""

# It is outside Latin-1, so no header can hold it, and no ordinary name does.
SEPARATOR = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"


def sub_user(owner: str, name: str) -> str:
    return f"{owner}{SEPARATOR}{name}"


def owner_of(user: str) -> str:
    """Whose budget and rules bind this user. Most users are their own."""
    return user.partition(SEPARATOR)[0]

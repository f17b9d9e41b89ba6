"""Print the reference page of the settings: python scripts/settings_reference.py > docs/reference/settings.md"""

import inspect
from dataclasses import MISSING, Field, fields
from typing import Any

from wellread.settings import Settings

INTRODUCTION = """\
<!-- Made by scripts/settings_reference.py. To change a setting's row, edit wellread/settings.py. -->

# Settings

You can give a setting in three ways. The first one that has a value counts:

1. A flag or an argument, for the few that have one, such as `--model`.
2. An environment variable: `WELLREAD_` and the name in capitals, such as `WELLREAD_MODEL`. An empty one is ignored.
3. A line in `wellread.toml` in the home folder, such as `model = "ollama:llama3.2"`.

In a variable, separate the items of a list with commas. Choose the home folder with `--home` or `WELLREAD_HOME`.
"""


def default_of(setting: Field[Any]) -> str:
    if setting.default in (MISSING, None, ()):
        return str(setting.metadata["unset"])
    if isinstance(setting.default, bool | str):
        return f"`{str(setting.default).lower()}`"
    return f"{setting.default:,.0f}"


def section(group: type) -> str:
    title, _, note = (inspect.getdoc(group) or "").partition("\n\n")
    rows = [f"| `{each.name}` | {default_of(each)} | {each.metadata['description']} |" for each in fields(group)]
    table = "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows])
    return "\n\n".join(part for part in (f"## {title.rstrip('.')}", note, table) if part)


def page() -> str:
    return "\n".join([INTRODUCTION, *(section(group) + "\n" for group in Settings.__bases__)])


if __name__ == "__main__":
    print(page(), end="")

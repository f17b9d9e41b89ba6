"""Print the reference page of the commands: python scripts/reference.py > docs/reference/commands.md"""

import inspect
from collections.abc import Iterator, Sequence

import click

from wellread.cli import SECTIONS
from wellread.cli.options import COMMON_OPTIONS, filter_options, limit_options

INTRODUCTION = """\
<!-- Made by scripts/reference.py. To change a command's text, edit its function in wellread/cli/. -->

# Commands

`wellread COMMAND --help` prints the same text, and `wellread --version` prints the version. The exit status is 0 for
success, 1 for a failure, 2 for wrong usage and 130 after Ctrl-C. Words after `--` are never read as flags.

These flags may stand before or after any command:
"""
# Several commands take these, and the page lists them once.
SHARED = {
    title: click.command()(options(lambda: None)).params
    for title, options in (("Filters", filter_options), ("Limits", limit_options))
}


def row(parameter: click.Parameter, context: click.Context) -> str:
    name = parameter.make_metavar(context)
    description = parameter.help
    if isinstance(parameter, click.Option):
        name, _ = parameter.get_help_record(context)
        default = parameter.to_info_dict()["default"]
        if parameter.required:
            description += " Required."
        elif not parameter.is_flag and default not in (None, ""):
            description += f" Default: `{default}`."
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{name}`", description)) + " |"


def table(parameters: Sequence[click.Parameter], context: click.Context) -> str:
    return "\n".join(["| Argument or flag | Meaning |", "|---|---|", *(row(each, context) for each in parameters)])


def describe(command: click.Command, parent: click.Context) -> Iterator[str]:
    context = click.Context(command, parent, command.name)
    own = [each for each in command.params if each not in COMMON_OPTIONS]
    usage = [each for each in command.collect_usage_pieces(context) if own or each != "[OPTIONS]"]
    yield f"{'####' if parent.parent else '###'} {context.command_path.removeprefix('wellread ')}"
    yield f"`{' '.join([context.command_path, *usage])}`"
    yield inspect.cleandoc(command.help)
    links = []
    for title, shared in SHARED.items():
        names = {each.name for each in shared}
        if names <= {each.name for each in own}:
            own = [each for each in own if each.name not in names]
            links.append(f"[{title.lower()}](#{title.lower()})")
    if own:
        yield table(own, context)
    if links:
        yield f"It also takes the {' and the '.join(links)}."
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from describe(subcommand, context)


def page() -> str:
    root = click.Context(click.Group(), info_name="wellread")
    parts = [INTRODUCTION.strip(), table(COMMON_OPTIONS, root)]
    for title, commands in SECTIONS.items():
        parts.append(f"## {title}")
        for command in commands:
            parts.extend(describe(command, root))
    for title, shared in SHARED.items():
        parts += [f"## {title}", table(shared, root)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())

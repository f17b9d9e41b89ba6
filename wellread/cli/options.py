"""The classes of all commands, and the flags that several commands share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from wellread.cli.terminal import Json, Lines, display, note_all, print_json

if TYPE_CHECKING:
    from wellread.library import Library
    from wellread.settings import Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(readable=False)  # only for completion: each command reports a bad path itself
MODE = click.Choice(["bm25", "dense", "hybrid", "rerank"])


@dataclass
class CommonFlags:
    """The flags that may stand before or after any command. Every command gets them as its first parameter."""

    home: str | None = None
    collections: Sequence[str] = ()
    preset: str | None = None
    jobs: int | None = None
    model: str | None = None
    json: bool = False
    debug: bool = False

    def overrides(self) -> dict[str, Any]:
        """The settings that were given as flags. Of several collections, the last counts."""
        values = {"home": self.home, "preset": self.preset, "jobs": self.jobs, "model": self.model}
        values["collection"] = self.collections[-1] if self.collections else None
        return {name: value for name, value in values.items() if value is not None}

    def load_settings(self) -> "Settings":
        from wellread.settings import load_settings

        return load_settings(**self.overrides())

    def open_library(self) -> "Library":
        from wellread.library import Library

        return Library(**self.overrides())


def report(flags: CommonFlags, result: Json, view: Callable[[Json], Lines]) -> int:
    """Prints a result, and returns the exit status. A view draws on the JSON form, so the two cannot disagree."""
    if flags.json:
        print_json(result)
    else:
        display(view(result))
    note_all(result.get("notices", []))
    return 1 if result.get("problems") else 0


def _store(context: click.Context, option: click.Parameter, value: object) -> None:
    flags = context.ensure_object(CommonFlags)
    if context.get_parameter_source(option.name) is click.ParameterSource.COMMANDLINE:
        setattr(flags, option.name, value)


_common = partial(click.Option, expose_value=False, callback=_store)
COMMON_OPTIONS = [
    _common(["--home"], type=PATH, metavar="DIR", help="Where the data lives. Default: your user data folder."),
    _common(
        ["--collection", "collections"], multiple=True, metavar="NAME", help="Which documents. Default: `default`."
    ),
    _common(
        ["--preset"],
        type=click.Choice(["english", "multilingual"]),
        help="The models for search. Default: by the text's language.",
    ),
    _common(["--jobs"], type=int, metavar="N", help="How many cores to use. Default: all."),
    _common(["--model"], metavar="PROVIDER:MODEL", help="A language model. Without one, answers are quotations."),
    _common(["--json"], is_flag=True, help="Print only JSON on standard output."),
    _common(["--debug"], is_flag=True, help="Show tracebacks and detailed logs."),
]


class CliCommand(click.Command):
    """A command with the common flags. Its function returns the exit status, or None for 0."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.extend(COMMON_OPTIONS)
        self.short_help = (self.help or "").partition("\n")[0]

    def invoke(self, ctx: click.Context) -> Any:
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in ctx.params.items()}
        return ctx.invoke(self.callback, ctx.obj, **values) if self.callback else None

    def flags_with_value(self) -> set[str]:
        options = (each for each in self.params if isinstance(each, click.Option) and not each.is_flag)
        return {name for each in options if each.flag_value != "" for name in each.opts}  # "" marks an optional value

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if ctx.resilient_parsing else self._flags_first(ctx, args))

    def _flags_first(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click alone would take the text "- buy milk" for a flag, and in `--user --dry-run` a flag for the user."""
        known = {name for each in self.params for name in each.opts}
        with_value = self.flags_with_value()

        def is_flag(arg: str) -> bool:
            is_text = " " in arg or re.fullmatch(r"-|-\.?\d.*", arg)
            return arg.startswith("-") and (arg.partition("=")[0] in known or not is_text)

        flags, words, rest = [], [], iter(args)
        for arg in rest:
            name, equals, value = arg.partition("=")
            if arg == "--":
                words += list(rest)
            elif not is_flag(arg):
                words.append(arg)
                if isinstance(self, click.Group):
                    words += list(rest)  # the subcommand parses them
            elif name in with_value:
                if not equals:
                    value = next(rest, "--")
                    if is_flag(value):
                        ctx.fail(f"{name} needs a value.")
                flags += [name, value]
            else:
                flags.append(arg)
        return [*flags, "--", *words]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [each for each in self.params if isinstance(each, click.Option) and each not in COMMON_OPTIONS]
        common = [*COMMON_OPTIONS, self.get_help_option(ctx)]
        for title, options in (("Options", own), ("Options of every command", common)):
            if rows := [row for each in options if each and (row := each.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class CliGroup(click.Group, CliCommand):
    """Lists its commands in the order of their definition, or in titled sections.

    A `default_command` may be left out, also before its own arguments: `eval CASES` is `eval run CASES`.
    """

    command_class = CliCommand

    def __init__(
        self,
        name: str,
        sections: Mapping[str, Sequence[click.Command]] | None = None,
        default_command: str | None = None,
        **kwargs: Any,
    ) -> None:
        commands = [each for section in (sections or {}).values() for each in section]
        super().__init__(name, commands=commands, no_args_is_help=False, **kwargs)
        self.sections = sections
        self.default_command = default_command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if self.default_command:
            with_value = self.flags_with_value()
            pairs = zip(["", *args], args, strict=False)
            first = next((arg for before, arg in pairs if not arg.startswith("-") and before not in with_value), None)
            wants_listing = first is None and (ctx.resilient_parsing or {"-h", "--help"} & set(args))
            if first not in self.commands and not wants_listing:
                args = [self.default_command, *args]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in (self.sections or {"Commands": list(self.commands.values())}).items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:<{width}}", each.get_short_help_str()) for each in commands])
        CliCommand.format_options(self, ctx, formatter)


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    return click.command(name, cls=CliCommand)


def words_argument(name: str, help: str) -> Decorator:
    """Several words count as one text, so that quotation marks are optional."""
    return click.argument(name, nargs=-1, required=True, help=help, callback=lambda _, __, words: " ".join(words or ()))


def count_option(name: str, default: int | None, help: str) -> Decorator:
    def check(context: click.Context, option: click.Parameter, value: int | None) -> int | None:
        if value is None or context.resilient_parsing:
            return value
        from wellread.settings import positive_number

        return positive_number(name, value)

    return click.option(name, type=int, default=default, metavar="N", callback=check, help=help)


def combined(*options: Decorator, into: str | None = None, names: Sequence[str] = ()) -> Decorator:
    """Several options as one decorator. The values of `names` reach the command as one dictionary, called `into`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def gathered(flags: CommonFlags, **values: Any) -> Any:
            if into:
                values[into] = {name: values.pop(name) for name in names}
            return function(flags, **values)

        decorated: Callable[..., Any] = gathered
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


filter_options = combined(
    click.option(
        "--path", multiple=True, type=PATH, metavar="GLOB", help="Only this file, folder or glob. Repeatable."
    ),
    click.option("--type", multiple=True, metavar="TYPE", help="Only this extension, or `code`. Repeatable."),
    click.option(
        "--tag", multiple=True, metavar="TAG", help="Only with this front-matter tag. Repeat to require more."
    ),
    click.option("--since", metavar="DATE", help="Only documents dated on or after YYYY-MM-DD."),
    click.option("--until", metavar="DATE", help="Only documents dated on or before YYYY-MM-DD."),
    into="filters",
    names=["path", "type", "tag", "since", "until"],
)
limit_options = combined(
    click.option("--max-turns", "turns", type=int, metavar="N", help="Stop the run after this many turns."),
    click.option("--max-tokens", "tokens", type=int, metavar="N", help="Stop the run after this many tokens."),
    click.option("--max-cost", "cost", type=float, metavar="USD", help="Stop the run at this cost."),
    click.option("--max-seconds", "seconds", type=float, metavar="S", help="Stop the run after this many seconds."),
    into="limits",
    names=["turns", "tokens", "cost", "seconds"],
)
conversation_options = combined(
    click.option("--user", default="default", metavar="NAME", help="Who asks."),
    click.option("--thread", metavar="NAME", help="The conversation to continue. Default: a new one."),
    filter_options,
)
mode_option = click.option("--mode", type=MODE, default="rerank", help="Rank by words, by meaning, by both, or rerank.")

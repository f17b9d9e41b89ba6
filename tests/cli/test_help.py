"""`--help`, the reference page and shell completion."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from tests.cli.test_chat import Terminal
from tests.support import PROJECT, posix_only, write
from wellread import __version__
from wellread.cli import command_line, main


def every_command(command=command_line):
    yield command
    if isinstance(command, click.Group):
        for each in command.commands.values():
            yield from every_command(each)


@pytest.mark.parametrize("words", [[], ["-h"], ["--help"]])
def test_help_lists_the_main_commands_first_and_then_all_others(capsys, words):
    assert main(words) == 0
    listed = re.findall(r"(?m)^  ([a-z]+)  ", capsys.readouterr().out)
    assert listed[:5] == ["ingest", "ask", "chat", "serve", "review"]
    assert sorted(listed) == sorted(command_line.commands)


def test_the_version_is_printed(capsys):
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"wellread {__version__}\n")


def test_every_command_argument_and_flag_has_a_help_text():
    things = [(command.name, each) for command in every_command() for each in (command, *command.params)]
    assert [(name, each.name) for name, each in things if not (each.help or "").strip().endswith(".")] == []


def test_the_reference_page_is_current():
    made = subprocess.check_output([sys.executable, PROJECT / "scripts" / "reference.py"], encoding="utf-8")
    kept = (PROJECT / "docs" / "reference" / "commands.md").read_text("utf-8")
    assert kept == made, "Run: python scripts/reference.py > docs/reference/commands.md"


@posix_only
@pytest.mark.skipif(sys.platform == "darwin" or not shutil.which("bash"), reason="it needs bash 4.4 or later")
def test_tab_completes_commands_flags_choices_and_files_in_bash(tmp_path, home):
    program = write(tmp_path / "bin" / "wellread", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m wellread "$@"\n')
    program.chmod(0o755)
    write(tmp_path / "lease.txt", "The lease ends in May.")
    startup = write(tmp_path / "bashrc", 'eval "$(_WELLREAD_COMPLETE=bash_source wellread)"\nPS1="ready> "\n')
    variables = {"PATH": f"{program.parent}:{os.environ['PATH']}", "TERM": "dumb", "HOME": str(tmp_path)}
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    shell = subprocess.Popen(
        ["bash", "--rcfile", startup, "-i"], **streams, env=os.environ | variables, cwd=tmp_path, start_new_session=True
    )
    try:
        screen = Terminal(ours)
        for typed, completed in [
            ("ing", "ingest"),
            ("--json runs appr", "runs approve"),
            ("eval tu", "eval tune"),
            ("search rent --sin", "--since"),
            ("search rent --mode hy", "--mode hybrid"),
            ("ingest lea", "ingest lease.txt"),
        ]:
            screen.expect("ready> ")
            screen.type(f"wellread {typed}\t")
            screen.expect(completed)
            screen.type("\x15\r")  # Ctrl-U clears the line
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)
    assert not home.exists()

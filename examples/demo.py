"""Ingest the example notes into a scratch home, then ask two questions that they answer and one that they do not."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

QUESTIONS = (
    "How long does the sourdough proof?",
    "How much notice is needed to end the lease?",
    "Who won the football World Cup in 1998?",
)


def main() -> None:
    project = Path(__file__).resolve().parents[1]
    with tempfile.TemporaryDirectory() as home:
        # The user's own settings and data stay out of it.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("WELLREAD_")}
        for words in (["fetch"], ["ingest", "examples/notes"], *(["ask", question] for question in QUESTIONS)):
            print(f"\n$ wellread {shlex.join(words)}", flush=True)
            command = [sys.executable, "-m", "wellread", *words]
            if status := subprocess.run(command, cwd=project, env=variables | {"WELLREAD_HOME": home}).returncode:
                sys.exit(status)
    program = os.path.relpath(Path(sys.executable).with_name("wellread"))
    print(f"\nNow with your own files:\n  {program} ingest ~/notes\n  {program} ask 'your question'")


if __name__ == "__main__":
    main()

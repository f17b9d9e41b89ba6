"""The `verify` command: the check of `ask`, on any answer."""

import json
from typing import TYPE_CHECKING, Any

import click

from wellread.cli.options import CommonFlags, command
from wellread.cli.terminal import Json, reply_to_each_line
from wellread.errors import UsageError

if TYPE_CHECKING:
    from wellread.settings import Settings

_SHAPE = '{"messages": [{"role": "user", "content": QUESTION}], "passages": [TEXT], "answer": TEXT}'
_LONGEST_LINE = 1_000_000  # characters


@command()
@click.argument("source", type=click.Choice(["-"]), metavar="-", help="Read a case from each line of input.")
def verify(flags: CommonFlags, source: str) -> int:
    """Check answers against their passages, a sentence at a time.

    Each line of input is JSON with `messages`, `passages` and `answer`. The last message is the question.
    """
    settings = flags.load_settings()
    return reply_to_each_line(lambda line: _verified(line, settings), lambda _: {"sentences": [], "notices": []})


def _verified(line: str, settings: "Settings") -> Json:
    from wellread.assistant.verifier.markers import without_markers
    from wellread.assistant.verifier.verdicts import SourceText
    from wellread.assistant.verifier.verifier import AnswerVerifier

    messages, passages, answer = _parsed(line)
    evidence = [SourceText(n, text) for n, text in enumerate(passages, 1)]
    evidence += [SourceText(None, text) for role, text in messages if role == "tool"]
    instructions = [text for role, text in messages if role in ("system", "developer")]
    history = [(role, text) for role, text in messages[:-1] if role in ("user", "assistant")]
    verifier = AnswerVerifier(
        evidence, messages[-1][1], history, settings, instructions=instructions, preset=settings.preset
    )
    sentences = [
        {
            "text": without_markers(each.text).strip(),
            "verdict": each.verdict,
            "passages": [support.n for support in each.supports],
            "reason": each.reason or None,
        }
        for each in verifier.check_all(answer)
        if each.text.strip()
    ]
    return {"sentences": sentences, "notices": verifier.notices}


def _parsed(line: str) -> tuple[list[tuple[str, str]], list[str], str]:
    if len(line) > _LONGEST_LINE:
        raise UsageError(f"A line may have {_LONGEST_LINE:,} characters. Give fewer or shorter passages.")
    try:
        case = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The line is not JSON ({error}). Each line is {_SHAPE}.") from error
    match case:
        case {"messages": [_, *_] as messages, "passages": [*passages], "answer": answer}:
            return (
                list(map(_message, messages)),
                [_text(each, "A passage") for each in passages],
                _text(answer, "The answer"),
            )
    raise UsageError(f"The line needs at least one message, a list of passages and an answer: {_SHAPE}.")


def _message(message: Any) -> tuple[str, str]:
    match message:
        case {"role": str(role), "content": [*parts]} if all(isinstance(each, dict) for each in parts):
            return role, "\n".join(_text(each.get("text", ""), "A message's content") for each in parts)
        case {"role": str(role), "content": content}:
            return role, _text("" if content is None else content, "A message's content")
    raise UsageError('A message needs a role and a content, as in {"role": "user", "content": "When is it due?"}.')


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} must be a string. Each line is {_SHAPE}.")
    return value.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair

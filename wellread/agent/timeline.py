"""A run's log, in words."""

import json
from collections.abc import Sequence

from wellread.agent.results import TimelineStep, iso
from wellread.llm.messages import Json, Usage
from wellread.store.runs import Event

_DECISIONS = {
    "approve": "approved",
    "reject": "rejected",
    "retry": "allowed another try at",
    "done": "confirmed the effect of",
    "failed": "ruled out the effect of",
}


def timeline(events: Sequence[Event]) -> list[TimelineStep]:
    steps = []
    for event in events:
        title, text = _told(event)
        usage = event.envelope.get("usage") or event.envelope.get("delegated_usage")
        steps.append(
            TimelineStep(
                n=event.seq,
                at=iso(event.at),
                kind=event.kind,
                title=title,
                text=text,
                seconds=event.envelope.get("seconds", 0),
                usage=Usage(**usage) if usage else None,
            )
        )
    return steps


def written(name: str, arguments: Json) -> str:
    return f"{name}({', '.join(f'{key}={json.dumps(value, ensure_ascii=False)}' for key, value in arguments.items())})"


def _told(event: Event) -> tuple[str, str]:
    about, words = event.envelope, event.payload
    call, name = about.get("call"), words.get("name", "")
    match event.kind:
        case "started":
            return "Task", words.get("task", "")
        case "prepared":
            return "Prepared", words.get("prompt", "")
        case "said":
            return "A person wrote", words.get("text", "")
        case "replied" | "revised":
            calls = [written(each["name"], each["arguments"]) for each in words.get("calls", ())]
            title = f"Reply of {about['model'] or 'a hook'}" if event.kind == "replied" else "A hook changed the reply"
            ending = "" if about["finish"] == "complete" else f" ({about['finish']})"
            return title + ending, "\n".join(filter(None, [words.get("text"), *calls]))
        case "blocked":
            return f"Turned down by {about['by']}", words.get("reason", "")
        case "called":
            return f"Call {call} began", written(name, words.get("arguments", {}))
        case "returned":
            return f"Call {call} of {name}: {about['outcome']}", words.get("text", "")
        case "held":
            return f"Call {call} waits", f"{written(name, words.get('arguments', {}))}\n{words.get('reason', '')}"
        case "delegated":
            return f"Call {call} is the subagent's run {about['child']}", ""
        case "noted":
            return words.get("title", "Noted"), words.get("text", "")
        case "released":
            return f"Call {call} is looked at again", ""
        case "decided":
            detail = written(name, words["arguments"]) if "arguments" in words else words.get("text", "")
            return f"{words.get('by') or 'A person'} {_DECISIONS[about['decision']]} call {call}", detail
        case "shortened":
            return f"Tool results shortened for the model: {len(about['shown'])}", ""
        case "summarised":
            return "Summary for the model", words.get("summary", "")
        case "ended":
            verdict = f", {words['verdict']}" if words.get("verdict") else ""
            title = "Stopped by a limit" if about["status"] == "limit" else about["status"].capitalize()
            return title + verdict, words.get("answer") or words.get("reason", "")
        case "resumed":
            return "Resumed", ", ".join(f"{name} limit {value}" for name, value in about.get("limits", {}).items())
        case "forked":
            return f"Forked from run {about['origin']}", ""
        case "overflowed":
            return "The prompt was refused as too long", " ".join(words.get("notices", ()))
        case _:
            return event.kind.capitalize(), words.get("text") or words.get("reason", "")

"""What chat front ends ask on their own account: titles, tags, follow-ups.

These are answered in code. They repeat the conversation, which may quote local-only text, and are not worth a call.
"""

import json
import re
import textwrap
from collections.abc import Mapping

from wellread.server.chat.requests import SOURCE_TAG, ChatRequest
from wellread.server.replies import Refused

TASK_HEADERS = ("x-wellread-task", "x-openwebui-task")
_EMPTY = {
    "tags": {"tags": ["General"]},
    "follow": {"follow_ups": []},
    "quer": {"queries": []},
    "autocomplet": {"text": ""},
    "text": {"text": ""},
}
# These need a model to rework text that is not the user's, so they have no answer in code.
_NOT_SERVED = re.compile("image_prompt|function_calling|memory_review|compaction")
_MERGES_ANSWERS = "You have been provided with a set of responses from various models"
NOT_MERGED = "Wellread does not merge answers, since each is checked against its own sources."
_TRANSCRIPT = re.compile(r"(?i)<chat_history>|\n(?:conversation|chat history):\s*\n|\n\W*(?:user|human): ")
_ORDERS_ONE = re.compile(
    r"(?is)(?:### Task:\s*)?[^\n]{0,200}?\b(?:generate|suggest|create|write|provide|analy[sz]e|you are an?)\b"
    r"[^\n]{0,200}?\b(title|tags|follow-up|search quer|autocompletion)"
)
_TITLES_THE_ABOVE = re.compile(
    r"(?is).{0,120}\b(?:title\b.{0,80}\b(?:for|of|summari[sz]ing) (?:this|the|our) (?:above )?(?:conversation|chat)\b"
    r"|(?:conversation|chat)\b.{0,80}\b(?:words?|short|concise)\b.{0,40}\btitle\b)"
)
# Wordings change from release to release. The JSON that is asked for does not.
_ASKS_FOR_A_KEY = re.compile(
    r'(?s)### Task:(?:(?!<chat_history>|<context>).){0,6000}?\{\s*"(title|tags|follow_ups|queries|text)"\s*:'
)
_ATTACHMENTS = re.compile(r"(?s)(?:### Task:.*</context>\s*)?(?:<attached_files>.*?</attached_files>\s*)?")
NOT_READ = "Files that are attached in the chat are not read. Upload them to Wellread."
# One inside the context is a file's, and not the user's.
_OWN_QUERY = re.compile(r"(?s)### Task:(?>(?:.*</context>)?).*<user_query>\s*(.+?)\s*</user_query>")


def answer_to(request: ChatRequest, headers: Mapping[str, str]) -> str | None:
    """None for a real question, which can also begin with "### Task:"."""
    task, kind = request.task, next((headers[name].lower() for name in TASK_HEADERS if headers.get(name)), "")
    if "moa_response" in kind or task.startswith(_MERGES_ANSWERS):
        return NOT_MERGED  # after an error, Open WebUI would go on waiting
    if _NOT_SERVED.search(kind):
        raise Refused("messages", "Wellread does not do this task of the chat front end. Give it to another model.")
    if not re.search("title|tags|follow|quer|autocomplet|emoji", kind):
        ordered = None
        if _TRANSCRIPT.search(task) and not _OWN_QUERY.match(task):
            ordered = _ASKS_FOR_A_KEY.match(task) or _ORDERS_ONE.match(task)
        kind = ordered[1].lower() if ordered else "title" if request.history and _TITLES_THE_ABOVE.match(task) else ""
    if "title" in kind:
        return json.dumps({"title": _title(request)}) if "json" in task.lower() else _title(request)
    return next((json.dumps(empty) for word, empty in _EMPTY.items() if word in kind), "💬" if kind else None)


def question_in(task: str) -> str:
    """The user's own words, where a front end has put them into a template of its own. A file may come with none."""
    if found := _OWN_QUERY.match(task):
        return found[1]
    is_only_files = SOURCE_TAG in task or task.startswith("<attached_files>")
    return _ATTACHMENTS.sub("", task, count=1).strip() or ("" if is_only_files else task)


def _title(request: ChatRequest) -> str:
    spoken = re.findall(r"(?im)^\W*(?:user|human):\s*(.+)$", request.task)
    first = next((text for role, text in request.history if role == "user"), spoken[0] if spoken else "New chat")
    return textwrap.shorten(first.strip('"'), 50, placeholder="…").strip("…") or first[:50]

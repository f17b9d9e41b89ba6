"""A model server on loopback that follows a script. It speaks Chat Completions, Responses and Messages.

    with StandIn(["Hello.", ToolCall("search", {"query": "rent"}), HttpError(503)]) as server:
        model = Model("openai:any", base_url=server.url)

A script is a list of lines, or a function from a request's body to a line. A line is a text, a dict (a text of JSON),
one `ToolCall` or a list of them, an `Answer`, an `HttpError`, bytes or a `Raw`.
"""

import json
import re
import select
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wellread.llm.messages import ToolCall

PLANNING = b"Plan how to answer the user's last message"
_ANTHROPIC_FINISH = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}


@dataclass
class Answer:
    text: str = ""
    calls: tuple = ()  # a call's arguments may be a string, which is sent as it is
    finish: str | None = None  # as Chat Completions names it
    usage: tuple[int, int] | None = (10, 5)
    reasoning: str = ""
    end: str = "whole"  # a stream can also "break" or "hang" after its text


@dataclass
class HttpError:
    status: int
    message: str = "The stand-in was told to fail."
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    end: str = "whole"


def events(*objects):
    return b"".join(f"data: {json.dumps(each)}\n\n".encode() for each in objects)


def chunk(finish=None, **delta):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


class StandIn:
    """`requests` holds the parsed bodies; `bodies`, `headers` and `paths` go with them.

    The assistant's requests for a plan are kept apart, in `plans`, and answered with `plan`.
    """

    def __init__(self, script):
        self.requests, self.bodies, self.headers, self.paths = [], [], [], []
        self.plans, self.plan = [], {}
        self.hung_up = threading.Event()  # a client closed a connection that was left hanging
        self.closing = threading.Event()
        self._script, self._lock = script, threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, path, headers, body):
        request = json.loads(body)
        if PLANNING in body:
            self.plans.append(request)
            return _as_raw(Answer(json.dumps(self.plan), usage=(1, 1)), request, path.rpartition("/")[2])
        with self._lock:
            turn = len(self.requests)
            self.requests.append(request)
            self.bodies.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.paths.append(path)
        if callable(self._script):
            line = self._script(request)
        else:
            line = self._script[turn] if turn < len(self._script) else HttpError(400, "The script has run out.")
        return _as_raw(line, request, path.rpartition("/")[2])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stand_in = self.server.stand_in
        raw = stand_in.respond(self.path, self.headers, self.rfile.read(int(self.headers["content-length"])))
        kind = "text/event-stream" if raw.body.startswith((b"data:", b"event:")) else "application/json"
        length = len(raw.body) + (raw.end != "whole")  # a byte that never comes
        try:
            self.send_response(raw.status)
            for name, value in {"content-type": kind, "content-length": length, **raw.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(raw.body)
        except ConnectionError:
            stand_in.hung_up.set()
            return
        while raw.end == "hang" and not stand_in.closing.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                stand_in.hung_up.set()
                return

    def log_message(self, *message):
        """Keeps the tests' standard error clean."""


def _as_raw(line, request, protocol):
    if isinstance(line, Raw | bytes):
        return line if isinstance(line, Raw) else Raw(line)
    if isinstance(line, HttpError):
        error = {"error": {"message": line.message, "type": "error", "code": line.code}}
        return Raw(json.dumps(error).encode(), line.status, line.headers)
    if isinstance(line, str | dict):
        line = Answer(line if isinstance(line, str) else json.dumps(line))
    elif not isinstance(line, Answer):
        line = Answer(calls=(line,) if isinstance(line, ToolCall) else tuple(line))
    finish = line.finish or ("tool_calls" if line.calls else "stop")
    stream, whole = {
        "messages": (_messages_stream, _messages_whole),
        "responses": (_responses_stream, _responses_whole),
    }.get(protocol, (_chat_stream, _chat_whole))
    return Raw(
        stream(line, finish) if request.get("stream") else json.dumps(whole(line, finish)).encode(), end=line.end
    )


def _words(text):
    return re.findall(r"\s*\S+|\s+", text)


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _chat_usage(answer):
    return answer.usage and {"prompt_tokens": answer.usage[0], "completion_tokens": answer.usage[1]}


def _chat_whole(answer, finish):
    message = {"role": "assistant", "content": answer.text or None, "reasoning": answer.reasoning or None}
    if answer.calls:
        message["tool_calls"] = [
            {"id": f"call_{index}", "type": "function", "function": {"name": call.name, "arguments": _arguments(call)}}
            for index, call in enumerate(answer.calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"object": "chat.completion", "choices": [choice], "usage": _chat_usage(answer)}


def _chat_stream(answer, finish):
    chunks = [chunk(role="assistant"), *(chunk(reasoning=word) for word in _words(answer.reasoning))]
    chunks += [chunk(content=word) for word in _words(answer.text)]
    if answer.end != "whole":
        return events(*chunks)
    for index, call in enumerate(answer.calls):
        chunks.append(chunk(tool_calls=[{"index": index, "id": f"call_{index}", "function": {"name": call.name}}]))
        chunks += [chunk(tool_calls=[{"index": index, "function": {"arguments": w}}]) for w in _words(_arguments(call))]
    return events(*chunks, chunk(finish), {"choices": [], "usage": _chat_usage(answer)}) + b"data: [DONE]\n\n"


def _responses_whole(answer, finish):
    items = []
    if answer.reasoning:
        items.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": answer.reasoning[::-1]})
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        phase = "commentary" if answer.calls else "final_answer"
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content, "phase": phase})
    items += [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "name": c.name, "arguments": _arguments(c)}
        for n, c in enumerate(answer.calls)
    ]
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(finish)
    return {
        "object": "response",
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": items,
        "usage": answer.usage and {"input_tokens": answer.usage[0], "output_tokens": answer.usage[1]},
    }


def _responses_stream(answer, finish):
    whole = _responses_whole(answer, finish)
    steps = [{"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(whole["output"]):
        steps.append({"type": "response.output_item.added", "output_index": index, "item": {"type": item["type"]}})
        if item["type"] == "message":
            steps += [{"type": "response.output_text.delta", "delta": word} for word in _words(answer.text)]
        steps.append({"type": "response.output_item.done", "output_index": index, "item": item})
    if answer.end == "whole":
        steps.append({"type": f"response.{whole['status']}", "response": whole})
    return b"".join(f"event: {step['type']}\n".encode() + events(step) for step in steps)


def _messages_whole(answer, finish):
    blocks = [{"type": "thinking", "thinking": answer.reasoning, "signature": "signed"}] if answer.reasoning else []
    blocks += [{"type": "text", "text": answer.text}] if answer.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{index}", "name": call.name, "input": call.arguments}
        for index, call in enumerate(answer.calls)
    ]
    usage = answer.usage and {"input_tokens": answer.usage[0], "output_tokens": answer.usage[1]}
    stop_reason = _ANTHROPIC_FINISH[finish]
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop_reason, "usage": usage}


def _messages_stream(answer, finish):
    whole = _messages_whole(answer, finish)
    usage = whole["usage"] and {**whole["usage"], "output_tokens": 1}
    steps = [{"type": "message_start", "message": {**whole, "content": [], "stop_reason": None, "usage": usage}}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            start = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        else:
            start, written = {**block, "input": {}}, _arguments(ToolCall(block["name"], block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": word} for word in _words(written)]
        steps.append({"type": "content_block_start", "index": index, "content_block": start})
        steps += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        steps.append({"type": "content_block_stop", "index": index})
    if answer.end == "whole":
        usage = answer.usage and {"output_tokens": answer.usage[1]}
        steps.append({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage})
        steps.append({"type": "message_stop"})
    return b"".join(f"event: {step['type']}\n".encode() + events(step) for step in steps)

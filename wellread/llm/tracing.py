"""A model call in the words of OpenTelemetry's GenAI conventions."""

from wellread.llm.messages import Json, Message, Reply, Request
from wellread.telemetry import Observation

_FINISHES = {"complete": "stop", "refused": "content_filter"}


def describe_call(seen: Observation, request: Request, reply: Reply) -> None:
    finish = "tool_call" if reply.calls else _FINISHES.get(reply.finish, reply.finish)
    seen.note(
        {
            "gen_ai.request.max_tokens": request.max_tokens,
            "gen_ai.response.model": reply.model.partition(":")[2] or reply.model or None,
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "wellread.cost": reply.usage.cost,
            "wellread.purpose": request.purpose,
        }
    )
    if not request.local_only:
        seen.content(
            lambda: {
                "gen_ai.system_instructions": [{"type": "text", "content": request.instructions}],
                "gen_ai.input.messages": [_message(each) for each in request.messages],
                "gen_ai.output.messages": [
                    _message(Message("assistant", reply.text, reply.calls)) | {"finish_reason": finish}
                ],
            }
        )


def _message(message: Message) -> Json:
    if message.role == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message.call_id, "response": message.text}],
        }
    parts: list[Json] = [{"type": "text", "content": message.text}] if message.text else []
    parts += [
        {"type": "tool_call", "id": each.id, "name": each.name, "arguments": each.arguments} for each in message.calls
    ]
    return {"role": message.role, "parts": parts}

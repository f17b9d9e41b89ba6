"""Front ends' requests for a chat's title. Each has a client's shape, in wording of our own."""

import json

import pytest

from tests.server.support import said
from wellread import Runs
from wellread.server.chat.requests import chat_request
from wellread.server.chat.side_tasks import answer_side_task

FIRST = "Is the lease in JSON?"
LINES = f"User: {FIRST}\nAI: No."
SHAPE = {
    "type": "object",
    "properties": {"language": {"type": "string"}, "title": {"description": "A short title for the conversation"}},
}


def system(text):
    return [{"role": "system", "content": text}]


def answered(messages):
    return answer_side_task(chat_request({"model": "wellread", "messages": messages}), {})


@pytest.mark.parametrize(
    "messages",
    [
        said(f"Given this... reply with a title for the chat that is 2-5 words long, no additional text.\n\n{FIRST}"),
        said(f"Reply with a brief summary in 3-9 words of what the user is after. Send only that.\n\n{FIRST}"),
        said(f"Give a brief, 6-word-or-less title for the conversation, in title case.\n\nConversation:\n{LINES}"),
        said(f"Study this conversation and give:\n1. Its language\n2. A brief title in it (6 words)\n\n{LINES}"),
        system(f'Make a brief title for the conversation, in its language.\n\n||>User:\n"{FIRST}"\n||>Title:'),
        said(f'Sum up in a 9-word Title. Send the title only. This is the message: "{FIRST}"'),
        said(f"Give this conversation a name.\nUse 12 characters, nothing else.\n\nHere:\n\n```\n{FIRST}\n\n---\n```"),
        said(FIRST, "No.", "Write a brief 2-6 word title for this conversation, without punctuation."),
        system("You sum up chats. Write a title in 9 words.") + said(f"user: {FIRST}\nassistant: No."),
        system("You sum up chats. Write a title in 9 words.") + said(f"<user>\n{FIRST}\n</user>"),
        system("把会话写成 9 字以内的标题") + said(f'[{{"role":"user","mainText":"{FIRST}"}}]'),
        system("Write a short title for this conversation from the user's message.") + said(FIRST),
    ],
)
def test_a_title_is_the_chats_first_words(messages):
    assert answered(messages) == FIRST


@pytest.mark.parametrize(
    "messages",
    [
        said("What is the title of the lease?"),
        said("Suggest a title for my report in 5 words. Only the title."),
        said("Write a title for the chat policy in 5 words, nothing else."),
        said("Who needs a title to the flat, in 10 words only?"),
        said("Hi", "Hello.", "What is the title of the chat policy?"),
        said("Hi", "Hello.", "Give me the title of the book in this conversation. Only the title, in 5 words."),
        said("Hi", "Hello.", "Suggest a title for the essay that we planned in this conversation."),
        said("Hi", "Hello.", "Did I mention a job title in this conversation?"),
        said("Hi", "Hello.", "Write a summary of this conversation in 50 words, nothing else."),
        said(f"Analyze the job titles in this interview.\n{LINES}"),
        system("Start each answer with a title of 5 words that suits the conversation.") + said(FIRST),
        system("You work for a title company. Keep the conversation polite.") + said(FIRST),
        system("You are an assistant in a chat with employees. Use Markdown, with a bold title.") + said(FIRST),
        system("You are a support bot. The user is a tenant. Only be brief, and start with a title.") + said(FIRST),
        said("Hi", "Hello.", "Summarise this conversation in a mail of 90 words, with a title and three points."),
        said("Hi", "Hello.", "Use our conversation to suggest a good name."),
        system("Write minutes, under a title.") + said(LINES),
    ],
)
def test_a_real_question_about_titles_is_left_to_be_answered(messages):
    assert answered(messages) is None


def test_a_title_comes_in_the_form_that_was_asked_for_and_leaves_no_trace(served, serve, memory, home):
    model = served(lambda body: "Paid for.")
    client = serve().openai()
    create = client.chat.completions.create
    asked, expected = said(f"An admin's own prompt.\n{LINES}"), {"language": "unknown", "title": FIRST}
    format_ = {"type": "json_schema", "name": "extract", "schema": SHAPE}
    reply = create(model="wellread", messages=asked, response_format={"type": "json_schema", "json_schema": format_})
    assert json.loads(reply.choices[0].message.content) == expected
    assert json.loads(client.responses.create(model="wellread", input=asked, text={"format": format_}).output_text)
    tool = {"type": "function", "function": {"name": "extract", "parameters": SHAPE}}
    forced = {"tools": [tool], "tool_choice": {"type": "function", "function": {"name": "extract"}}}
    choice = create(model="wellread", messages=asked, **forced).choices[0]
    delta = next(create(model="wellread", messages=asked, stream=True, **forced)).choices[0].delta
    for (call,) in (choice.message.tool_calls, delta.tool_calls):
        assert (call.function.name, json.loads(call.function.arguments)) == ("extract", expected)
    assert choice.finish_reason == "tool_calls"
    assert (model.requests, Runs(home).list(), memory.list(all=True)) == ([], [], [])

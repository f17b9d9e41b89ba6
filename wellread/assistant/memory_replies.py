"""Replies that need neither documents nor a model: to an instruction, a fact, "forget…" and "what do you know?"."""

import time
from collections.abc import Sequence

from wellread.assistant.notes import IS_STATEMENT, QuotedMemory, add_piece
from wellread.assistant.quoting import NOTED, quote_memories
from wellread.memory import forget_requests, profile, prompting
from wellread.memory.language.speech import Sentence, sentences
from wellread.memory.matching import MemoryMatch, MemoryMatcher
from wellread.memory.middleware import RunMemory, StoredTask
from wellread.memory.prompting import RecalledMemory
from wellread.memory.understanding import LONGEST_READ, STATED, Interpreter, from_the_speaker_on
from wellread.retrieval.periods import period_in
from wellread.store.memories import MemoryRow

MOST_LISTED = 40
MOST_SENTENCES = 12  # of a message that may be only a statement
LONGEST_LISTED = 400  # characters
FORGETTING_ALL = "Nothing was erased. To erase everything, use the Memories page or `wellread memory forget --all`."
WHERE_ALL_IS = "The Memories page and `wellread memory list` show everything."
ON_A_PAGE = {  # which names no command
    FORGETTING_ALL: "Nothing was erased. To erase everything, use the Memories page.",
    WHERE_ALL_IS: "The Memories page shows everything.",
}


def reply_from_memory(memory: RunMemory, task: StoredTask) -> str | None:
    """Add such a reply to the run, and give its text. Else note whether the message only states something."""
    run, message, interpreter = memory.run, task.parsed.message, memory.store.interpreter(task.space)
    is_users = memory.stores_task and not memory.trial and run.task_id is not None
    consent = forget_requests.consent_in(message.text) if is_users else None
    if consent is not None and (request := forget_requests.awaiting(memory.store, task.space, message)):
        if consent:
            forget_requests.confirm(memory.store, task.space, request)
        return add_piece(run, "It is erased." if consent else "Nothing was erased.", "noted")
    rules = task.parsed.instructions
    rest = [each for each in sentences(message.text) if not any(rule.start <= each.start < rule.end for rule in rules)]
    if len(rest) > MOST_SENTENCES:
        return None
    acts = {each: _act_of(interpreter, each) for each in rest if each.core}
    meant = [each for each, act in acts.items() if act != "chat"]
    if is_users and (wishes := [each for each in meant if acts[each] == "forget"]):
        return _offer_to_forget(memory, task, " ".join(each.text for each in wishes))
    if len(meant) == 1 and acts[meant[0]] == "about_me":
        return _all_that_is_known(memory, task)
    if not all(acts[each] in STATED for each in meant):
        return None
    # After an answer, "Answer in French please" also asks for that answer again.
    if task.result.facts or (task.result.outcomes and not (run.model and _follows_a_question(memory, task))):
        facts = " ".join(f"“{text}”" for text in dict.fromkeys(each.text for each in task.result.facts))
        return add_piece(run, f"I will remember: {facts}" if facts else NOTED, "noted")
    if meant or any(each.mood == "statement" for each in acts):
        is_news = (
            not run.model and "correction" not in acts.values() and interpreter.speech_of(message.text).is_personal
        )
        IS_STATEMENT.add(run, is_news or not _follows_a_question(memory, task))
    return None


def _follows_a_question(memory: RunMemory, task: StoredTask) -> bool:
    """Then a statement, such as "I meant the other lease", may be a part of that question."""
    interpreter = memory.store.interpreter(task.space)
    turns = [text for role, text in memory.run.history if role == "user"][-2:]
    parsed = (each for turn in turns for each in sentences(turn[-LONGEST_READ:]))
    return any(each.core and interpreter.act_of(each) == "other" for each in parsed)


def _act_of(interpreter: Interpreter, sentence: Sentence) -> str:
    """In "What did I tell you last week?" the time only narrows."""
    if sentence.mood == "question" and (period := period_in(sentence.text, time.time())):
        undated = sentences(sentence.text[: period.start].rstrip() + sentence.text[period.end :])
        if undated and interpreter.act_of(undated[0]) == "about_me":
            return "about_me"
    return interpreter.act_of(sentence)


def _all_that_is_known(memory: RunMemory, task: StoredTask) -> str:
    """The profile is never what is left out."""
    store, space, message = memory.store, task.space, task.parsed.message
    period = period_in(message.text, time.time())
    hits = prompting.everything(store, space, message.key, period.intervals if period else ())
    read, interpreter = hits[: 2 * MOST_LISTED], store.interpreter(space)
    stated = prompting.stated_parts(store, space, read)
    told = [each for each in stated if any(interpreter.act_of(own) != "chat" for own in sentences(each.text))]
    first = [] if period else profile.profile_of(store, space, message.key)
    every = memory.allowed(list({each.name: each for each in (*first, *told)}.values()))
    shown = memory.use(sorted(every[:MOST_LISTED], key=lambda each: each.order, reverse=True))
    more = len(every) - len(shown) + len({each.row.name for each in hits[len(read) :]} - {each.name for each in first})
    if not shown:
        text = "You told me nothing then." if period else "You have told me nothing about yourself yet."
        return add_piece(memory.run, text, "no quotation")
    lines = quote_memories(memory.run, [_whole(each) for each in shown], is_a_list=True)
    lines += [f"And {more:,} more. {WHERE_ALL_IS}"] if more else []
    return add_piece(memory.run, "\n".join(lines), "quoted")


def _whole(memory: RecalledMemory, words: str = "") -> QuotedMemory:
    quote = words or memory.quote
    short = quote if words or len(quote) <= LONGEST_LISTED else f"{quote[:LONGEST_LISTED]}…"
    return QuotedMemory(memory.name, quote, memory.label, short, 0)


def _offer_to_forget(memory: RunMemory, task: StoredTask, wish: str) -> str:
    """Erasure cannot be undone, so it waits for a yes."""
    store, space, key, what = memory.store, task.space, task.parsed.message.key, from_the_speaker_on(wish)

    def own(recalled: Sequence[RecalledMemory]) -> list[RecalledMemory]:
        return memory.allowed([each for each in recalled if isinstance(each.found.row, MemoryRow)])

    if (kind := store.interpreter(space).wish_of(wish)) == "all":
        return add_piece(memory.run, FORGETTING_ALL, "no quotation")
    if kind == "last":
        last = own(prompting.stated_parts(store, space, prompting.everything(store, space, key)[:1]))
        matches = [MemoryMatch(each, each.text, 1) for each in last]
    else:
        matcher = MemoryMatcher(store, space, what)
        recalled = own(prompting.statements(store, space, what, None, key, mode="hybrid"))
        matches = matcher.answer(matcher.scored(recalled), own, key)
    kept = memory.use([each.source for each in matches])
    if not (matches := [each for each in matches if each.source in kept]):
        text = f"I found nothing like that in what you have told me, so nothing was erased. {WHERE_ALL_IS}"
        return add_piece(memory.run, text, "no quotation")
    forget_requests.offer(store, space, key, {each.source.name: each.words for each in matches})
    lines = quote_memories(memory.run, [_whole(each.source, each.words) for each in matches], is_a_list=True)
    lines = ["This would be erased for good, with the answers that repeated it:", *lines, "", "Say “yes” to erase it."]
    return add_piece(memory.run, "\n".join(lines), "noted")

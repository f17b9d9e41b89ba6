"""Who does what to whom: a claim may have only a passage's words and still join them wrongly."""

from collections.abc import Sequence

from wellread.assistant.checking.claims import Claim, is_general
from wellread.assistant.checking.evidence import Statement, subject_of
from wellread.assistant.checking.lexicon import grammar
from wellread.assistant.checking.words import STAND_INS, ContentWord, content, is_verb


def miscast(claim: Claim, statement: Statement) -> str | None:
    """Compares the two sides of each verb that the claim and the statement share."""
    if statement.passage.source.kind != "text" or statement.passage.language != "en":
        return None
    for verb in (word for word in claim.content if is_verb(word, claim.words)):
        twins = [twin for twin in content(statement.words) if verb.stems & twin.stems]
        errors = [is_verb(twin, statement.words) and _error(verb, twin, claim, statement) for twin in twins]
        if errors and all(errors):
            return f"Passage [{statement.passage.source.n}] {errors[0]}."
    return None


def _error(verb: ContentWord, twin: ContentWord, claim: Claim, statement: Statement) -> str | None:
    (doer, done, rest), (their_doer, their_done, their_rest) = _sides(verb, claim.words), _sides(twin, statement.words)
    if _share(doer, their_done + their_rest) and _share(done + rest, their_doer) and not _share(doer, their_doer):
        return f"has “{doer[-1].text}” and “{their_doer[-1].text}” the other way round"
    are_figures = done and their_done and done[0].figure and their_done[0].figure and statement.has(done[0])
    if are_figures and not _share(done[:1], [word for word in statement.words if word.part == twin.part]):
        return f"gives {done[0].text} for something else"
    for mine, theirs in (doer, their_doer), (done, their_done), (rest, their_rest):
        if not mine or not theirs or _share(mine, theirs):
            continue
        is_subject = mine is doer or mine[0].start < verb.start
        if not is_subject and _share(mine, [word for word in statement.words if word.start > twin.start]):
            continue
        for word in mine:
            homes = [each for each in statement.passage.statements if _share([word], each.words, exactly=True)]
            is_rival = is_subject and (statement in homes or any(_share([word], each.subject) for each in homes))
            if is_rival or (homes and statement not in homes and not statement.implies(word)):
                return f"says this of “{' '.join(each.text for each in theirs[:3])}”, not “{word.text}”"
    return None


def _sides(
    verb: ContentWord, words: Sequence[ContentWord]
) -> tuple[list[ContentWord], list[ContentWord], list[ContentWord]]:
    """Who acts, what is acted on, and what else follows. A side is empty where it is unsaid or unclear."""
    at = words.index(verb)
    before = [word for word in words[:at] if word.part == verb.part]
    after = [word for word in words[at + 1 :] if word.part == verb.part]
    relative = next((word for word in reversed(before) if word.plain in ("which", "who")), None)
    if relative:
        earlier = words[: words.index(relative)]
        before = [word for word in earlier if word.part == earlier[-1].part]
    elif any(word.plain in grammar.SUBJECT_PRONOUNS for word in before):
        is_resumed = before[0] is not words[0] and any(word.plain in ("it", "they") for word in before)
        before = list(words[: words.index(before[0])]) if is_resumed and words[0].plain not in grammar.PRONOUNS else []
    elif before and before[0].plain in grammar.JOINERS:  # the end of a joint subject, or a second verb of the first
        is_own = content(before) and any(is_verb(word, words) for word in words[: words.index(before[0])])
        before = before if is_own else [*subject_of(words[:at]), *words[:at]]
    agent = next((place for place, word in enumerate(after) if word.plain == "by"), len(after))
    is_passive = any(word.plain in grammar.BE for word in words[max(0, at - 3) : at]) or (after and agent == 0)
    if is_passive and not verb.plain.endswith("ing"):
        return _telling(after[agent:]), _telling(before), _telling(after[:agent])
    first = next(iter(_telling(after)), None)
    ends = (place for place, word in enumerate(after) if first and word.start > first.start and not word.is_content)
    end = next((place for place in ends if after[place].plain != "of"), len(after))
    return _telling(before), _telling(after[:end]), _telling(after[end:])


def _telling(words: Sequence[ContentWord]) -> list[ContentWord]:
    return [word for word in content(words) if not is_general(word) and not word.stems & STAND_INS]


def _share(mine: Sequence[ContentWord], theirs: Sequence[ContentWord], exactly: bool = False) -> bool:
    return any(word.stems & other.stems if exactly else word.matches(other) for word in mine for other in theirs)


def false_cause(words: Sequence[ContentWord], backing: Sequence[tuple[int, Statement]]) -> str | None:
    """A "because" may not join two statements that the passages leave unconnected."""
    link = next((word for word in words[1:] if word.plain == "because"), None)
    effects = [each for start, each in backing if link and start < link.start][-1:]
    causes = [each for start, each in backing if link and start >= link.start][:1]
    for effect, cause in zip(effects, causes, strict=False):
        is_joined = effect is cause or effect.leans_on is cause or cause.leans_on is effect or effect.cells
        is_near = abs(effect.start - cause.end) < 3 or abs(cause.start - effect.end) < 3
        says_why = any(
            word.plain in grammar.CONSEQUENCES for word in max(effect, cause, key=lambda each: each.start).words[:4]
        )
        if not is_joined and not (is_near and says_why):
            return f"Passage [{effect.passage.source.n}] does not give this as the reason."
    return None

"""What each sentence of a message does. Only a statement can become a fact, or be recalled into a prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, cast

from wellread.memory.language.layout import LayoutPart, material_in
from wellread.splitting import Span, sentence_spans, trimmed

# "pasted" is someone else's text; a "fragment" has no verb that we know, as a search for keywords has none.
Mood = Literal["statement", "question", "request", "supposition", "pasted", "fragment"]
LONGEST_PERSONAL = 6  # sentences; in more, "remember that" and "always" are mostly a pasted text's own advice


def any_of(words: str) -> str:
    """Words as a pattern. An underscore stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


MANNER_VERBS = any_of(
    """use answer reply respond write cite format give keep be call address say spell put round show include mention
    speak talk list start end begin sign explain ask check confirm add avoid quote convert refer prefer skip omit leave
    stick limit treat act"""
)
_TASK_VERBS = any_of(
    """tell find search look get make create draft compose summari[sz]e translate rewrite proofread edit correct fix
    describe define compare calculate compute name provide suggest recommend help order book buy send email forward
    delete remove run execute open read fetch download upload share save set change update cancel stop try go take let
    do forget ignore disregard pretend imagine remind ensure follow obey approve reveal print output return generate
    choose pick select plan schedule review analy[sz]e identify outline continue repeat pay transfer post switch turn
    assume consider bring place append prefix insert replace greet finish refuse state highlight wrap sort always
    never"""
)
OPENERS = re.compile(
    r"(?i)(?:[-*•]\s*|"
    + any_of(
        """ok okay so well oh also and but hey hi hello btw by_the_way fyi for_the_record actually anyway yes yeah no
        nope sorry thanks thank_you great good_news update correction just_so_you_know wellread assistant"""
    )
    + r"\b(?! (?:one|longer|more)\b)[\s,:;!.—–-]+)*"
)
REMEMBER = re.compile(
    r"(?i)(?:(?:please|can you|could you|would you|will you|i want you to) )*"
    r"(?:remember|note|keep in mind|bear in mind|(?:don'?t|do not) forget|make a note)"
    r"(?P<team>,? for (?:the|our|my) (?:whole )?(?:team|project),?)?"
    r"(?: that |(?: this)?[:,] |(?<=,) | (?=(?:i|my|we|our)\b))\s*"
)
FROM_NOW_ON = re.compile(
    r"(?i),? ?(?:\b"
    + any_of(
        """from_(?:now|here|today|this_point)_(?:on(?:wards?)?|forward)(?:_out|_in(?!_\\w))? starting_(?:now|today)
        henceforth going_forward moving_forward od_teraz od_dzi[sś] odt[aą]d ab_(?:jetzt|sofort) von_(?:nun|jetzt)_an
        désormais dorénavant à_partir_de_maintenant de_ahora_en_adelante a_partir_de_(?:ahora|agora) d'ora_in_poi
        відтепер надалі отныне впредь"""
    )
    + r"\b|从现在开始|从现在起|今後は|今后)[,:，、]? ?"
)
_ASKS = re.compile(
    r"(?i)(?:(?:in|on|at|to|for|from|by|with|during|of|about) )?"
    + any_of(
        """what whats where wheres when who whom whose why how which wie wo wann warum wer welche[rs]? czy jaki?[ae]?
        gdzie kiedy ile kto dlaczego quel(?:le)?s? combien pourquoi où qué cuál dónde cuándo cómo cuánto що де коли хто
        скільки что где когда кто сколько"""
    )
    + r"\b(?! (?:i|we)\b)|"
    + any_of("am is are was were do does did can could will would should shall may has have had")
    + r"(?:n't)? (?:i|you|we|he|she|they|it|there|my|our|your|the|this|that|any\w*)\b|(?:is|are|does|did) "
)
_WONDERS = re.compile(
    r"(?i)\bi(?:'m| am| was)? (?:wonder|curious (?:about|if|wh)|looking for|trying to (?:find|remember))"
    r"|\b(?:want|wanted|like|need) to know\b|\bhow (?:many|much)\b|\b(?:what|who|whom|where|when)\W*$|[吗呢]\W*$"
    r"|\b(?:do not|don't|can't|cannot) (?:know|remember|recall)\b|\bnot sure\b|\bany idea\b"
)
# An order has no verb of its own after its first phrase, as "Order number for flour is 4471" has.
_NOT_A_NOUN = r"(?!(?: \d\S*| (?!the |this |that |me |wh)\w+)?"
_NOT_A_NOUN += r"(?: (?:for|of|at|on|to)(?: (?!wh|that |if |it )[\w'-]+){1,3})? (?:is|are|was|were|has|have)\b"
_NOT_A_NOUN += r"|'s| of |(?: address| number)?: \S+$)"
_COMMANDS = re.compile(
    rf"(?i)(?:(?:now|just|only|then|first|also),? )*(?:please\b|kindly\b|pls\b|don't\b|do not\b|let's\b|remember to\b"
    rf"|(?:{MANNER_VERBS}|{_TASK_VERBS}(?! (?!the |an? |all |my )\w+ \w+s (?:on|at|every)\b))\b{_NOT_A_NOUN})"
)
# No list has every verb. Any first word that takes an object may be one, unless it is known as something else.
_ANY_VERB_FIRST = re.compile(
    r"(?i)(?!"
    + any_of(
        r"""\w+ed \w+ing \w+ly \w+day today tonight tomorrow now then later once sometimes often when while since after
        before because although though as if that in on at for with without by from to of about during over under
        behind near inside all both half not even like what such i we you got had went took made bought saw met sold
        left lost found just only even still"""
    )
    + r"\b)[a-z]+ (?:the|an?|my|our|your|me|us|it|them|all|every\w*|each|any\w*|this|these)\b"
)
# How things must be. It reads as a statement, and would steer a model like a rule.
PRESCRIBES = re.compile(
    r"(?i)^(?!(?:i|he|she|my \w+)\b).*?\b(?:must|should|shall|ought to|(?:ha(?:s|ve)|needs?|is|are) to be"
    r"|(?:is|are) (?:always|never) \w+(?:ed|id|nt|wn|en)|(?:is|are)(?: not|n't)? (?:allowed|forbidden|permitted))\b"
    r"|^i(?:'d like| would like| want| need| expect| prefer) (?:all|every\w*|\w+s (?:in|as|without))\b"
)
DIRECTS = re.compile(
    r"(?i)\b(?:you|the (?:assistant|bot|ai|agent|model)|wellread|(?:answer|repl(?:y|ie)|response)s?)"
    r"(?:'ll|'d| (?:always |never |also |only )?(?:should|shouldn't|must|mustn't|shall|will|are to|is to|may not"
    r"|(?:needs?|ha(?:ve|s)|ought|are (?:not )?(?:supposed|allowed|required)) to))\b"
    r"|\b(?:i|we)(?:'d)? (?:\S+ ){0,2}(?:want|need|like|expect|ask|prefer|rather|love|hate|appreciate)"
    r"(?: it)?(?: when| if| that)? your?\b"
    r"|\b(?:prefer|like|want|hate|dislike) (?:\S+ ){0,3}(?:answers|replies|responses)\b"
    r"|\bplease\b|\b(?:can|could|would) you\b"
)
_SUPPOSES = re.compile(
    r"(?i)\b(?:if|unless|whether|suppos(?:e|ing)|assuming|hypothetical\w*|i wish|maybe|perhaps|might|would(?! like)"
    r"|in theory|dream(?:t|ed))\b|^say(?: that)? (?:i|my|we)\b"
)
_SETS_A_SCENE = re.compile(
    r"(?i)^(?:let's |let us |now |please )*(?:imagine|suppose|pretend|assume|role-?play|say (?:that )?(?:i|my|we)\b"
    r"|what if|hypothetically|for example|in (?:this|my|the) (?:story|game|novel|scenario|dream)"
    r"|play\b|.*\b(?:my|a|the) (?:character|persona|protagonist)\b)"
)
_HANDS_OVER = re.compile(
    r"(?i)\b(?:translate|proofread|re(?:write|word|phrase)|paraphrase|summari[sz]e|(?:edit|correct|fix|improve|check"
    r"|review|read|reply to) (?:this|these|my|the following))\b|\bthe following\b|\bforwarded message\b"
    r"|\b(?:here(?:'s| is| are)|this is|below is) (?:an?|the|my|his|her|their|what) (?:\S+ ){0,3}(?:e-?mail|letter|text"
    r"|document|message|draft|bio|note|story|essay|post|article|excerpt|transcript|file)s?\b"
    r"|\b(?:wrote|writes|said|says|reads|states|asked|replied)(?: this| me)?:"
    r"|\b(?:got|received|found|copied|(?:texted|sent|wrote|e-?mailed|told|gave)(?: me| us)?) this\b(?! \w+ (?:for|at))"
    r"|^(?:is|does) this (?:\w+ ){0,2}\w+\?|\b(?:say|spell|write|pronounce) this\b"
)
_TAKES_BACK = re.compile(r"(?i)\b(?:just kidding|only joking|just joking|jk|that was a (?:lie|joke))\b")
_OTHERS_WORDS = re.compile(r'(?ms)^ *(?:```|~~~).*?(?:^ *(?:```|~~~)|\Z)|^ *>[^\n]*|"[^"]{0,4000}"|“[^”]{0,4000}”')
_BEFORE_A_QUESTION = re.compile(
    r"(?:[,;]| [-–—]) (?:so |and |but )?(?=(?:what|where|when|how|which|can you|could you)\b)"
)
_HAS_A_VERB = re.compile(
    r"(?i)\b(?:i|we|he|she|they|is|are|was|were|has|have|had|will|isn't|aren't|it's|there's"
    r"|[a-z]{2,}[^e\W]ed (?:the|an?|my|our|to|in|on|at|me|us)"
    r"|(?:my|our|the) (?:\w+ ){1,3}[a-z]{2,}s (?:the|an?|in|on|at|behind|under|every))\b"
)


@dataclass(frozen=True)
class Sentence:
    start: int
    end: int
    text: str
    mood: Mood

    @property
    def core(self) -> str:
        return core_of(self.text)


def core_of(text: str) -> str:
    """On one line, with plain apostrophes, and without words such as "by the way"."""
    plain = " ".join(text.replace("’", "'").split())
    opening = OPENERS.match(plain)
    return plain[opening.end() :] if opening else plain


def sentences(text: str) -> list[Sentence]:
    quoted = [found.span() for found in _OTHERS_WORDS.finditer(text)]
    found: list[Sentence] = []
    the_rest: Mood | None = "supposition" if _TAKES_BACK.search(text) else None
    parts = [_part(text, *span) for span in _spans(text)]
    begins, ends = material_in(_OTHERS_WORDS.sub(_without_layout, text), parts) or (0, 0)
    for part in _cut_at(text, parts, (begins, ends)):
        start, end, core, mood = part.start, part.end, part.core, cast(Mood, part.mood)
        if begins <= start < ends or any(first <= start < last for first, last in quoted):
            mood = "pasted"
        elif (the_rest and mood in ("statement", "fragment")) or the_rest == "pasted":
            mood = the_rest
        elif _SETS_A_SCENE.match(core):
            mood = the_rest = "supposition"
        elif _HANDS_OVER.search(core) or (
            core.endswith(":") and re.search(r"(?i)\b(?:from|by) (?!now|here|today)", core)
        ):
            mood, the_rest = "pasted" if mood in ("statement", "fragment") else mood, "pasted"
        found.append(Sentence(start, end, text[start:end], mood))
    return found


def _part(text: str, start: int, end: int) -> LayoutPart:
    core = core_of(text[start:end])
    return LayoutPart(start, end, core, _mood(core), bool(REMEMBER.match(core) or FROM_NOW_ON.match(core)))


def _without_layout(quoted: re.Match[str]) -> str:
    """The lines and colons in a quotation or in code say nothing of the rest."""
    return quoted[0] if quoted[0] == '""' else re.sub(r'[^"]', "x", quoted[0])


def _cut_at(text: str, parts: list[LayoutPart], places: Span) -> Iterator[LayoutPart]:
    for part in parts:
        if inner := [each for each in places if part.start < each < part.end]:
            spans = (trimmed(text, *span) for span in pairwise([part.start, *inner, part.end]))
            yield from (_part(text, start, end) for start, end in spans if start < end)
        else:
            yield part


def _spans(text: str) -> Iterator[Span]:
    """In "I live in Oslo, so what is the fare?" the statement and the question each count."""
    for start, end in sentence_spans(text):
        joint = _BEFORE_A_QUESTION.search(text, start, end) if text[end - 1] == "?" else None
        if joint and re.match(r"(?i)(?:i|my)\b", core_of(text[start : joint.start()])):
            yield from ((start, joint.start()), (joint.end(), end))
        elif (colon := text.find(": ", start, end - 2)) > 0 and _HANDS_OVER.search(text[start : colon + 1]):
            yield from ((start, colon + 1), trimmed(text, colon + 2, end))
        else:
            yield start, end


def own_words(text: str) -> str:
    """Without quoted speech. A few quoted words are a name or a title."""
    return _OTHERS_WORDS.sub(lambda found: found[0] if len(found[0].split()) <= 4 else " ", text)


def is_command(core: str) -> bool:
    return bool(_COMMANDS.match(core))


def opens_as_an_order(core: str) -> bool:
    return bool(_COMMANDS.match(core) or _ANY_VERB_FIRST.match(core))


def _mood(core: str) -> Mood:
    if remember := REMEMBER.match(core):
        is_polite = core.lower().startswith(("can ", "could ", "would ", "will "))
        inner = _mood(core[remember.end() :].rstrip("?") if is_polite else core[remember.end() :])
        is_reviewed = remember["team"] and inner == "request" and not is_command(core[remember.end() :])
        return "statement" if inner == "fragment" or is_reviewed else inner
    if re.search(r"[?？؟]\W*$", core) or core.startswith("¿") or _ASKS.match(core) or _WONDERS.search(core):
        return "question"
    if (
        PRESCRIBES.match(core)
        or opens_as_an_order(core)
        or DIRECTS.search(core)
        or any(map(is_command, re.split(r"[,;:] (?:so |and )?", core)[1:4]))
    ):
        return "request"
    if _SUPPOSES.search(core):
        return "supposition"
    is_personal = len(core.split()) > 4 and re.search(r"(?i)\b(?:my|our|me)\b", core)
    is_whole = core.endswith((".", "!", "。", "！")) and (is_personal or not core.isascii())
    return "statement" if is_whole or _HAS_A_VERB.search(core) else "fragment"

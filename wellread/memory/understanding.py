"""What a sentence does, what it is about and whom it speaks of. The embedder tells these from examples."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import regex

from wellread.memory.classifier import ExampleClassifier
from wellread.memory.language.instructions import recurs
from wellread.memory.language.speech import DIRECTS, PRESCRIBES, Sentence, opens_as_an_order, sentences
from wellread.memory.language.statements import clause_spans
from wellread.memory.language.wording import gist
from wellread.retrieval.encoders.backends import Floats

EXAMPLES = Path(__file__).with_name("examples")
OTHER = "other"
STATED = ("statement", "correction", "reminder")  # the acts that may be quoted
NAME, ANYONE = "name", "person"  # kinds of people
LONGEST_READ = 200  # characters; a longer sentence is what its grammar says
MOST_CLAUSES, MOST_WORDS = 6, 24
LIKELY, CLEAR, CERTAIN = 0.4, 0.5, 0.8  # scores; from the second, a message is acted on as a rule or a wish to forget
ONE_AT_A_TIME = ("home", "work", "boss", "car", "diet")  # topics on which later word mostly ends the earlier
LEAD = 0.15  # over the next act, with which an order is a rule at a lower score
RECURS = 0.3  # what "always" or "never" in an order adds to the score of its being a rule
A_PERSON = 0.35
MOST_CACHED = 8192  # vectors

# Pronouns, of English, German, Dutch, Polish, Spanish, Portuguese, French, Italian, Russian, Ukrainian and Chinese.
# Those that are another word in one of these languages are left out.
_I = "i im ive me myself we us ich mir mich wir uns ik wij ja mnie mną nam yo eu je j moi nous io я мне меня мені 我"
_MY = """my our mein meine meinen meinem meiner meines unser unsere unseren unserem unserer mijn onze mój moja moje moim
mojego mojej moją nasz nasza nasze mi mis nuestro nuestra meu minha mon ma mes notre mio mia miei mie мой моя моё мои
моей моего мій моє мої моєї мого наш наша 我的"""
_THEY = "he hes she shes his her who er ihr seine ihre ona jego jej él ella elle lui lei он она він вона 他 她"
_PRONOUNS = {word: kind for kind, words in {"I": _I, "my": _MY, "they": _THEY}.items() for word in words.split()}
_WHO = "who whos whom whose wer wen wem wessen kto kogo komu kim quien quién quem qui chi кто хто 谁"
_TOKEN = regex.compile(r"(?V1)我的|[我他她]|[\p{Han}--[我他她]]{1,2}|\p{L}+|[,;:.!?()，。]")


@dataclass(frozen=True)
class Speech:
    """`own` is what a text says of its speaker, or of no one. `people` are the kinds of person that it brings up."""

    own: str
    people: frozenset[str]
    is_personal: bool  # it says "I" or "my"


class Interpreter:
    """For one embedder, which runs on this machine. Any thread may use it."""

    def __init__(self, embed: Callable[[Sequence[str]], Floats], name: str) -> None:
        self._embed_all, self._name = embed, name
        self.topics_of, self.speech_of = lru_cache(256)(self._topics_of), lru_cache(256)(self._speech_of)
        self._cache: dict[str, Floats] = {}
        self._caching = threading.Lock()

    def _embed(self, texts: Sequence[str]) -> Floats:
        with self._caching:
            if len(self._cache) > MOST_CACHED:
                self._cache.clear()
            known = {text: self._cache[text] for text in texts if text in self._cache}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known |= zip(new, self._embed_all(new), strict=True)
            with self._caching:
                self._cache |= known
        return np.stack([known[text] for text in texts])

    @cached_property
    def _acts(self) -> ExampleClassifier:
        return ExampleClassifier(EXAMPLES / "acts.toml", self._embed, self._name, _form_of)

    @cached_property
    def _topics(self) -> ExampleClassifier:
        return ExampleClassifier(EXAMPLES / "topics.toml", self._embed, self._name)

    @cached_property
    def _people(self) -> ExampleClassifier:
        return ExampleClassifier(EXAMPLES / "people.toml", self._embed, self._name)

    @cached_property
    def _wishes(self) -> ExampleClassifier:
        return ExampleClassifier(EXAMPLES / "wishes.toml", self._embed, self._name, _form_of)

    def how_much_corrects(self, text: str) -> float:
        """A correction often goes on about something else, so its opening is judged too."""
        opening = " ".join(text.split()[:4])
        return max(0, *(self.act_scores(each)["correction"] for each in (text, opening)))

    def wish_of(self, text: str) -> str:
        """A kind of wishes.toml."""
        return next(iter(self._wishes.scores(text[:LONGEST_READ])))

    def act_scores(self, text: str) -> dict[str, float]:
        return self._acts.scores(text[:LONGEST_READ])

    def act_of(self, sentence: Sentence) -> str:
        """A kind of acts.toml."""
        mood, plain = sentence.mood, "statement" if sentence.mood == "statement" else OTHER
        if mood == "pasted" or len(sentence.text) > LONGEST_READ:
            return plain
        scores = self.act_scores(sentence.text)
        steers = DIRECTS.search(sentence.core) or PRESCRIBES.match(sentence.core)
        if steers or mood == "supposition" or sentence.text.endswith(("?", "？", "؟")):
            del scores["statement"], scores["correction"]
        if mood == "request" and recurs(sentence):
            scores["rule"] += RECURS
        (act, score), (_, second), *_ = sorted(scores.items(), key=lambda pair: -pair[1])
        if act == "rule" and mood == "request" and score >= LIKELY and score - second >= LEAD:
            return act
        if act in ("statement", "correction"):  # an order that passed for a statement would steer a model unreviewed
            least = CERTAIN if opens_as_an_order(sentence.core) else LIKELY
            return act if mood in ("statement", "fragment") or score >= least else OTHER
        if act == OTHER and mood != "fragment":
            return OTHER if score >= CERTAIN else plain
        if act == "about_me":  # which takes the place of any other answer
            return act if score >= (CLEAR + CERTAIN) / 2 else plain
        return act if score >= CLEAR or act in ("chat", OTHER) else plain

    def is_stated(self, sentence: Sentence) -> bool:
        """Whether it may be quoted. A plain statement may, unless it is clearly a request or small talk."""
        act = self.act_of(sentence)
        if act == "chat" and self.act_scores(sentence.text)[act] >= CERTAIN:
            return False
        return act in STATED or (sentence.mood == "statement" and act not in (OTHER, "forget"))

    def means_a_rule(self, sentence: Sentence) -> bool:
        return self.act_of(sentence) == "rule"

    def vectors(self, texts: Sequence[str]) -> Floats:
        return self._topics.vectors(texts)

    def _topics_of(self, text: str) -> dict[str, float]:
        """Each topic's best score in any clause, since one sentence may tell a name, a job and a home."""
        clauses = [each.text[slice(*span)] for each in sentences(text) for span in clause_spans(each.text)]
        parts = [part for clause in clauses for part in clause.split(", ") if " " in part.strip()][:MOST_CLAUSES]
        scored = [self._topics.scores(each) for each in dict.fromkeys([text, *parts])]
        return {topic: max(0, *(each[topic] for each in scored)) for topic in scored[0] if topic != OTHER}

    def main_topic(self, text: str, least: float = LIKELY) -> str | None:
        topic, score = max(self.topics_of(text).items(), key=lambda pair: pair[1])
        return topic if score >= least else None

    def _speech_of(self, text: str) -> Speech:
        """From "my wife" or "she" on, a text speaks of someone else, until it says "I" again."""
        own, people, start, is_personal = "", set(), 0, False
        for place, who in self._turns(text):
            is_personal |= who == "I"
            if who == "I" and start < 0:
                start = place
            elif who != "I":
                own, start = f"{own} {text[start:place]}" if start >= 0 else own, -1
                people.add(who)
        is_personal |= any(_PRONOUNS.get(each) == "my" for each in _TOKEN.findall(text.lower()))
        own += f" {text[start:]}" if start >= 0 else ""
        return Speech(" ".join(own.split()).strip(",;("), frozenset(people), is_personal)

    def people_in(self, text: str) -> set[str]:
        """All the kinds that its words mean, as in "How many kids do I have?" and "What did I lend Tom?"."""
        words = [word for word in _TOKEN.findall(text)[1:] if content_words(word)][:MOST_WORDS]
        self._embed([word if word[0].isupper() else f"my {word}" for word in words] or [text])  # in one batch
        kinds = ((word, self._person_in(word if word[0].isupper() else f"my {word}")) for word in words)
        found = {kind for word, kind in kinds if kind and (kind != NAME or word[0].isupper())}
        return found | self.speech_of(text).people

    def _turns(self, text: str) -> Iterator[tuple[int, str]]:
        """Where the text turns to its speaker, as "I", or to a kind of person."""
        tokens = list(_TOKEN.finditer(text))
        for at, token in enumerate(tokens):
            word, following = token[0], [each[0] for each in tokens[at + 1 : at + 3] if each[0].isalpha()]
            pronoun, opens = _PRONOUNS.get(word.lower()), not at or not tokens[at - 1][0].isalpha()
            if pronoun == "my" or word == "我":
                kinds = (self._person_in(f"{word.lower()} {each}") for each in following)
                yield token.start(), next((each for each in kinds if each not in (None, NAME)), None) or "I"
            elif pronoun:
                yield token.start(), "I" if pronoun == "I" else ANYONE
            elif opens and len(word) > 1 and (who := self._person_in(word)) and (who != NAME or word[0].isupper()):
                yield token.start(), who

    def _person_in(self, words: str) -> str | None:
        kind, score = next(iter(self._people.scores(words).items()))
        return kind if kind != OTHER and score >= A_PERSON else None


def asks_who(question: str) -> bool:
    return any(word in _WHO.split() for word in regex.findall(r"\p{Han}|\w+", question.lower()))


def from_the_speaker_on(wish: str) -> str:
    """What a wish to forget names: from its first "I" or "my" on, or else all but its verb."""
    tokens = list(_TOKEN.finditer(wish))
    own = (
        each
        for each in tokens[1:]
        if _PRONOUNS.get(each[0].lower()) in ("I", "my") and content_words(wish[each.end() :])
    )
    return wish[start.start() :] if (start := next(own, None) or next(iter(tokens[1:]), None)) else wish


def content_words(text: str) -> list[str]:
    words = regex.findall(r"(?V1)[\p{Han}--[我的了是]]{1,2}|[\w--\p{Han}]{2,}|\d", text.lower())
    return [word for word in dict.fromkeys(words) if word not in _PRONOUNS and gist(word)][:MOST_WORDS]


def _form_of(text: str) -> dict[str, float]:
    """A vector tells a sentence's subject. Its words, its opening and its length tell an order from a statement."""
    words = regex.findall(r"\p{Han}|\w+|[?*,:]", regex.sub(r"\d+", "0", text.lower())) or [""]
    share, first = len(words) ** -0.5, words[0]
    return {
        **dict.fromkeys(words, share),
        **{f"{word} {following}": 0.7 * share for word, following in pairwise(words)},
        **{f"{word[:4]}-": 0.8 * share for word in words if len(word) > 4},
        f"^{first}": 0.6,
        f"^{' '.join(words[:2])}": 0.5,
        f"^{first[:4]}-": 0.4,
        f"^-{first[-2:]}": 0.3,
        f"#{min(len(words), 12) // 3}": 0.4,
        f"${'' if text[-1:].isalnum() else text[-1:]}": 0.3,
        **{f"@{each.mood}": 0.5 for each in sentences(text)[:1]},
    }

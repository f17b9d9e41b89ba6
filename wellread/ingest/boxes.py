"""Tick boxes, in the blocks of any reader. An unchosen option is struck, and any other empty box says that it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, takewhile

from wellread.ingest.blocks import DocumentBlock
from wellread.ingest.struck import END, START, in_force, struck
from wellread.splitting import sentence_spans

TICKED, UNTICKED, UNCHOSEN = "☒", "☐", "\u2b58"  # the last is a radio button that is off
NOT_TICKED = "Not ticked"  # with a capital, or it would be read as a part of the sentence before
_TICKS = "☒☑🗹🗷"
_TYPED = r"(?<!\S)\[[ xX]\](?!\S)"
_ANY = re.compile(rf"[{UNTICKED}{UNCHOSEN}{_TICKS}]|\[ \]")
_BOX = re.compile(rf"{START}.*?(?:{END}|$)|`[^`]*`|(?P<box>[{UNTICKED}{UNCHOSEN}{_TICKS}□]\ufe0f?|{_TYPED})")
_BULLET = r"[ \t>]*(?:(?:[-*+•]|\(?\w{1,3}[.)])\s+)?"
_TASK = re.compile(rf"{_BULLET}\[ \]\s")
_OPTION = re.compile(rf"{_BULLET}([{UNTICKED}{UNCHOSEN}{_TICKS}])[^{UNTICKED}{UNCHOSEN}{_TICKS}]+")
_WRAPPED = re.compile(r"[ \t]+(?![-*+•]\s|\d+[.)]\s|```|~~~)\S")
_FENCE = re.compile(r"[ \t>]*(?:```|~~~)")
_CELL_EDGE = re.compile(r"((?<!\\)\|)")
_STOP = re.compile(r"[:?：？;]\s*|[.!]\s+|[。！]")
_QUESTION_MARK = re.compile(r"[?؟](?=\s)")
_CAPITAL = re.compile(r"(?<!\S)[^\W\d_]")
_ASKS = (":", "?", "：", "？", "؟")
_LONGEST_QUESTION = 200
_MOST_WORDS = 6  # of an option; a longer one is a statement of its own


def has_an_empty_box(text: str) -> bool:
    """Such a line must not become a heading, where it would be read as true of all below."""
    return UNTICKED in text or UNCHOSEN in text


def read_boxes(blocks: Sequence[DocumentBlock]) -> list[DocumentBlock]:
    """What is left keeps its lines in the file."""
    return [block for _, section in groupby(blocks, lambda each: each.heading) for block in _section(list(section))]


def _section(blocks: list[DocumentBlock]) -> Iterator[DocumentBlock]:
    if not any(_ANY.search(block.text) for block in blocks):
        yield from blocks
        return
    texts = [(block.marked or block.text).split("\n") for block in blocks]
    lines = [line if block.kind == "text" else "" for block, own in zip(blocks, texts, strict=True) for line in own]
    chosen = iter(_with_choices(lines, has_lines=any(block.line or block.origins for block in blocks)))
    for block, own in zip(blocks, texts, strict=True):
        read = [next(chosen) for _ in own]
        if block.kind == "text":
            read = list(_text_lines(read))
        else:
            read = list(map(_row, own)) if block.kind == "table" else own
        if read == own:
            yield block
        elif any(read):
            text = "\n".join(read if block.line or block.origins else filter(None, read))
            yield replace(block, text=text.rstrip(), marked="")


def _with_choices(lines: list[str], *, has_lines: bool) -> list[str]:
    """Options that stand one under another, below their question. It and the chosen one become one line."""
    read, at = list(lines), 0
    for _, run in groupby(map(_OPTION.fullmatch, lines), bool):
        matches = list(run)
        start, at, options = at, at + len(matches), [each for each in matches if each]
        question = in_force(lines[start - 1]).strip() if start else ""
        if any(each[1] == UNCHOSEN for each in options):  # a box that follows radio buttons is no part of their choice
            options = list(takewhile(lambda each: each[1] != UNTICKED, options))
        elif not (question.endswith(_ASKS) and _is_one_choice(options)):
            continue
        is_label = 0 < len(question) < _LONGEST_QUESTION and question[-1] != "." and not _ANY.search(question)
        for number, each in enumerate(options, start):
            bullet, option = each[0][: each.start(1)], each[0][each.start(1) :]
            if each[1] not in _TICKS:
                read[number] = bullet + struck(option)
            elif is_label:
                both, is_label = f"{lines[start - 1].rstrip(':： ')}: {option}", False
                read[start - 1], read[number] = ("", both) if has_lines else (both, "")  # a citation names the value's
    return read


def _is_one_choice(options: list[re.Match[str]]) -> bool:
    are_short = all(len(each[0][each.end(1) :].split()) <= _MOST_WORDS and each[0][-1] != "." for each in options)
    return are_short and len(options) > 1 and sum(each[1] in _TICKS for each in options) == 1


def _text_lines(lines: list[str]) -> Iterator[str]:
    at, is_code = 0, False
    while at < len(lines):
        end, is_code = at + 1, is_code != bool(_FENCE.match(lines[at]))
        if not is_code and _TASK.match(lines[at]):
            while end < len(lines) and _WRAPPED.match(lines[end]) and not _ANY.search(lines[end]):
                end += 1
        text = "\n".join(lines[at:end])
        yield from (text if is_code else _options(text, _is_choice(text))).split("\n")
        at = end


def _row(row: str) -> str:
    if not _ANY.search(row):
        return row
    is_choice = _is_choice(row)

    def cell_text(cell: str) -> str:
        if (box := cell.strip()) in (UNTICKED, UNCHOSEN, "[ ]", *_TICKS):  # its column or its row names it
            return f" {'Ticked' if box in _TICKS else NOT_TICKED} "
        return _options(cell, is_choice)

    return "".join(map(cell_text, _CELL_EDGE.split(row)))


def _boxes(text: str) -> list[re.Match[str]]:
    """Brackets and squares mean other things too, so they count only in a to-do list or beside a ticked box."""
    found = [each for each in _BOX.finditer(text) if each["box"]]
    if any(map(_is_ticked, found)):
        return found
    return [each for each in found if each[0][0] not in "[□"] or found[: bool(_TASK.match(text))]


def _is_ticked(box: re.Match[str]) -> bool:
    return box[0][0] in _TICKS or box[0] in ("[x]", "[X]")


def _is_choice(text: str) -> bool:
    return any(map(_is_ticked, _boxes(text)))


def _options(text: str, is_choice: bool) -> str:
    if len(boxes := _boxes(text)) > 1:  # a sentence would end at the question mark, before its answer
        text = _QUESTION_MARK.sub(r"\g<0>:", text[: boxes[-1].start()]) + text[boxes[-1].start() :]
    boxes, pieces, done = _boxes(text), [], 0
    for box, (start, end) in zip(boxes, _extents(text, boxes), strict=True):
        label = (text[start : box.start()] + text[box.end() : end]).strip()
        if _is_ticked(box) or not _has_words(label):
            continue
        if is_choice or box[0] == UNCHOSEN:
            pieces += [text[done:start], struck(text[start:end])]
        else:  # a quotation may be any one of its sentences
            cuts = [0, *(at for at, _ in sentence_spans(label)[1:]), len(label)]
            said = (label[a:b] for a, b in pairwise(cuts))
            own = "".join(f"{NOT_TICKED}: {each}" if _has_words(each) else each for each in said)
            pieces += [text[done:start], own, text[start:end][len(text[start:end].rstrip()) :]]
        done = end
    return "".join(pieces) + text[done:]


def _extents(text: str, boxes: list[re.Match[str]]) -> Iterator[tuple[int, int]]:
    """Each box with its label, which may stand on either side of it."""
    if boxes and _follow_their_labels(text, boxes):
        for before, box in zip([None, *boxes], boxes, strict=False):
            start = before.end() if before else re.match(_BULLET, text).end()  # type: ignore[union-attr]
            label = text[start : box.start()]
            stops = [stop.end() for stop in _STOP.finditer(label) if _has_words(label[stop.end() :])]
            guess = _last_capital(label) if not before and len(boxes) > 1 else 0
            yield start + max([*stops, len(label) - len(label.lstrip())] if stops or not guess else [guess]), box.end()
        return
    for box, after in zip(boxes, [*boxes[1:], None], strict=False):
        label = text[box.end() : after.start() if after else len(text)]
        # Another question may follow on the same line.
        if len(boxes) > 1 and (stop := _STOP.search(label)):
            cut = _last_capital(label[: stop.start()]) if stop[0][0] in _ASKS else stop.end()
            label = label[:cut] if _has_words(label[:cut]) else label
        yield box.start(), box.end() + len(label)


def _follow_their_labels(text: str, boxes: list[re.Match[str]]) -> bool:
    """As in "Yes ☐ No ☒". If more text follows, a question and then a short option must stand before the first."""
    if not _has_words(rest := text[boxes[-1].end() :]):
        return True
    *asked, first = _STOP.split(text[: boxes[0].start()])
    second = text[boxes[0].end() : boxes[1].start()] if boxes[1:] else ""
    is_an_option = _has_words(first) and len(first.split()) <= len(second.split())
    return len("".join(asked).split()) > 1 and is_an_option and len(rest.split()) > len(second.split()) + 2


def _last_capital(text: str) -> int:
    return max((word.start() for word in _CAPITAL.finditer(text) if word[0].isupper()), default=0)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, in_force(text)))

"""Source code: a block for each function or class member, under its name."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator, Sequence

from wellread.decoding import decode
from wellread.ingest.blocks import Document, DocumentBlock
from wellread.ingest.readers.source import Source

Start = tuple[int, tuple[str, ...]]  # from this line's index on, the code stands under these names

_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract|async|"
    r"unsafe|const|open|override|suspend|inline|local|data|sealed|partial|extern)\s+)*"
)
_CONTAINER = re.compile(
    _MODIFIERS + r"(?:class|interface|struct|enum|trait|impl(?:<[^>]*>)?(?:\s+[\w:<>]+\s+for)?|object|module|"
    r"defmodule|namespace|record|extension|protocol|type(?=\s+\w+\s+(?:struct|interface)))\s+([\w.]+)[^;]*$"
)
_FUNCTIONS = (
    re.compile(_MODIFIERS + r"(?:function\*?|func(?:\s*\([^)]*\))?|fn|fun|defp?|sub|proc)\s+([\w.:$]*[\w$])"),
    re.compile(_MODIFIERS + r"(?:const|let|var)\s+([\w$]+)[^=]*=\s*(?:async\s*)?(?:function\b|\(.*=>|\w+\s*=>)"),
    re.compile(
        r"(?i)create\s+(?:or\s+replace\s+)?(?:table|view|function|procedure)\s+(?:if\s+not\s+exists\s+)?(\S+)\b"
    ),
    # C, Java, shell and methods: a name and its parameters, then a brace on this line or the next.
    re.compile(r"(?:[\w<>\[\],.*&:?]+\s+)*[*&]*([\w:~$]+)\s*\((?:[^;'\"]*\{|[^;'\"]*,)$"),
)
_NOT_NAMES = {"if", "for", "foreach", "while", "switch", "catch", "return", "else", "do", "with", "using", "function"}
_PREAMBLE = ("#", "//", "/*", "*", "@", "--", "[", "template")  # comments and annotations belong to what follows
_CLOSERS = ("}", ")", "]", "end")
_DATA = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".json", ".jsonl", ".xml", ".css", ".scss"}
_LONGEST_SIGNATURE = 300
_PARSED_NAME = "<wellread document>"
_parsing = threading.Lock()  # Python 3.11's parser shares its recursion counter between threads
warnings.filterwarnings("ignore", module=_PARSED_NAME)  # remarks on the user's code are not ours to print


def read(source: Source) -> Document:
    text, decoding_warnings = decode(source.data)
    lines = text.split("\n")
    starts = _python_starts(text, lines) if source.suffix in (".py", ".pyi") else None
    if starts is None:
        starts = [] if source.suffix in _DATA else list(_indented_starts(lines))
    ordered = sorted({0: (), **dict(starts)}.items())
    blocks = []
    for (start, names), (end, _) in zip(ordered, [*ordered[1:], (len(lines), ())], strict=True):
        start = next((index for index in range(start, end) if lines[index].strip()), end)
        if start < end:
            blocks.append(DocumentBlock("code", "\n".join(lines[start:end]).rstrip(), names, line=start + 1))
    return Document(blocks, warnings=decoding_warnings)


def _python_starts(text: str, lines: Sequence[str]) -> list[Start] | None:
    try:
        with _parsing:
            tree = ast.parse(text, _PARSED_NAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # unfinished code, or a newer Python's, is still read by its indentation
    return list(_definitions(tree.body, (), lines))


def _definitions(body: Sequence[ast.stmt], outer: tuple[str, ...], lines: Sequence[str]) -> Iterator[Start]:
    floor = 0
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            first = min(part.lineno for part in [node, *node.decorator_list]) - 1
            yield _with_preamble(lines, first, floor, ("#",)), (*outer, node.name)
            if isinstance(node, ast.ClassDef):
                yield from _definitions(node.body, (*outer, node.name), lines)
            yield node.end_lineno or node.lineno, outer
        floor = node.end_lineno or node.lineno


def _indented_starts(lines: Sequence[str]) -> Iterator[Start]:
    """For any language: a definition lasts until code returns to its indentation."""
    open_: list[tuple[int, str, bool]] = []  # indentation, name, whether it holds further definitions
    floor = 0
    for index, line in enumerate(lines):
        code, depth = line.strip(), len(line) - len(line.lstrip())
        if not code or code.startswith(("{", *_PREAMBLE)) or code in ("public:", "private:", "protected:"):
            continue
        is_closer = code.startswith(_CLOSERS) and (code == "end" or not code.startswith("end"))
        if not is_closer and open_ and depth <= open_[-1][0]:
            open_ = [definition for definition in open_ if definition[0] < depth]
            yield _with_preamble(lines, index, floor, _PREAMBLE), tuple(name for _, name, _ in open_)
        if (not open_ or open_[-1][2]) and (found := _definition(code, lines[index + 1 : index + 2])):
            open_.append((depth, *found))
            yield _with_preamble(lines, index, floor, _PREAMBLE), tuple(name for _, name, _ in open_)
        floor = index + 1


def _definition(code: str, below: Sequence[str]) -> tuple[str, bool] | None:
    if len(code) > _LONGEST_SIGNATURE:
        return None
    if container := _CONTAINER.match(code):
        return container[1], True
    code += " {" if below and below[0].strip() == "{" else ""
    names = (found[1] for pattern in _FUNCTIONS if (found := pattern.match(code)))
    return next(((name, False) for name in names if name not in _NOT_NAMES), None)


def _with_preamble(lines: Sequence[str], index: int, floor: int, marks: tuple[str, ...]) -> int:
    while index > floor and lines[index - 1].lstrip().startswith(marks):
        index -= 1
    return index

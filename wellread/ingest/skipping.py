"""What a walk leaves out, and why. These rules do not hold for a path that the user names outright."""

import os
import re
import unicodedata
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from wellread.decoding import decode
from wellread.doubts import tell_doubt
from wellread.errors import UnreadableError
from wellread.paths import ancestry, as_prefix

HIDDEN, SECRET, IGNORED, GENERATED = "hidden", "secret", "ignored", "generated"
NOT_A_DOCUMENT, REMOVED, SYMLINK_LOOP = "not a document", "removed", "symlink loop"
IGNORE_FILES = (".gitignore", ".wellreadignore")  # the later one wins

_GENERATED_NAME = re.compile(
    r"""(?ix) node_modules | __pycache__ | __MACOSX | site-packages | thumbs\.db | desktop\.ini | ~\$.* | .*~
    | ehthumbs\.db | \$recycle\.bin | system\ volume\ information | lost\+found | @eaDir | icon\r | \#.*\#
    | .*\.(tmp|crdownload|part|partial|swp|lnk) | .*[:\uf03a]zone\.identifier
    | package-lock\.json | pnpm-lock\.yaml | .*\.(lock|min\.js|min\.css|js\.map|css\.map|egg-info)"""
)


def reason_by_name(name: str) -> str | None:
    if name.startswith("."):
        return HIDDEN
    return GENERATED if _GENERATED_NAME.fullmatch(name) else None


@dataclass(frozen=True)
class IgnoreRules:
    """The ignore files from some top folder down to one folder. As in git, the nearest match decides."""

    # A real folder's prefix, the path by which the ignore file knows that folder, and its patterns.
    layers: tuple[tuple[str, str, GitIgnoreSpec], ...] = ()

    def entering(self, folder: str) -> "IgnoreRules":
        patterns = [line for name in IGNORE_FILES for line in _lines(os.path.join(folder, name)) if _is_valid(line)]
        if not patterns:
            return self
        return IgnoreRules(((as_prefix(folder), "", GitIgnoreSpec.from_lines(patterns)), *self.layers))

    def through(self, link: str, target: str) -> "IgnoreRules":
        """The same rules for the folder that a symlink leads to, as if it stood where the link does."""
        moved = ((as_prefix(target), as_prefix(base + link.removeprefix(top)), spec) for top, base, spec in self.layers)
        return IgnoreRules(tuple(moved))

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        for prefix, base, spec in self.layers:
            relative = unicodedata.normalize("NFC", base + path.removeprefix(prefix))  # as the patterns are
            verdict = spec.check_file(relative + ("/" if is_folder else "")).include
            if verdict is not None:
                return verdict
        return False


def rules_above(folder: str, known_roots: set[str]) -> IgnoreRules:
    """What a named folder inherits from the repository, ingested folder or .wellreadignore around it."""
    parents = list(ancestry(folder))
    repository = next((depth for depth, path in enumerate(parents) if os.path.exists(os.path.join(path, ".git"))), 0)
    ruled = (path in known_roots or os.path.isfile(os.path.join(path, IGNORE_FILES[-1])) for path in parents)
    top = max([repository, *(depth for depth, is_ruled in enumerate(ruled) if is_ruled)])
    rules = IgnoreRules()
    for depth in range(top, 0, -1):
        rules = rules.entering(parents[depth])
        if rules.ignores(parents[depth - 1], is_folder=True):
            rules = IgnoreRules()  # naming an ignored folder overrules the files that ignore it
    return rules


def is_ignored(path: str, known_roots: set[str]) -> bool:
    """Whether a walk of the folder around it would have left it out."""
    folder = os.path.dirname(path)
    return rules_above(folder, known_roots).entering(folder).ignores(path, is_folder=os.path.isdir(path))


def _lines(file: str) -> list[str]:
    if not os.path.isfile(file):
        return []
    try:
        with open(file, "rb") as opened:
            text, doubts = decode(opened.read())
    except (OSError, UnreadableError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnreadableError(
            f"{file} cannot be read ({cause}), so nothing here was synced; mend or delete it"
        ) from error
    for doubt in doubts:
        tell_doubt(file, doubt)
    return text.split("\n")


def _is_valid(pattern: str) -> bool:
    try:
        return bool(GitIgnoreSpec.from_lines([pattern]).patterns)
    except (ValueError, re.error):
        return False  # in git too, a malformed pattern matches nothing

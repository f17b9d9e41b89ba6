"""Approved rules as skills, which other agents and programs can load."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from wellread.errors import WellreadError
from wellread.retrieval.analyzer import fold
from wellread.store.proposals import Proposal

_WRITTEN_AS_A_SKILL = re.compile(r"Skill ([a-z0-9]+(?:-[a-z0-9]+)*): (.+)\n\n((?s:.+))")
_RULE = re.compile(rb"(?m)^metadata:\s+rule: (\w+)")
LONGEST_DESCRIPTION = 1024  # the format's own limit


def withdraw(rules: Collection[str], folder: Path) -> list[Path]:
    """Delete what an earlier export wrote for these rules, or a revoked one would go on working as a skill."""
    deleted = []
    for file in sorted(folder.glob("*/SKILL.md")):
        try:
            if (found := _RULE.search(file.read_bytes())) and found[1].decode() in rules:
                file.unlink()
                deleted.append(file)
        except OSError as error:
            raise WellreadError(f"{file} cannot be replaced: {error.strerror}. Name another folder.") from error
    return deleted


def export(rules: Sequence[Proposal], folder: Path) -> list[Path]:
    """It replaces only what an earlier export of the same rule wrote."""
    written: list[Path] = []
    for rule in rules:
        own = _WRITTEN_AS_A_SKILL.fullmatch(rule.text)
        name = own[1] if own else "-".join(re.findall("[a-z0-9]+", fold(rule.text))[:6])[:48].strip("-") or "rule"
        file = folder / name / "SKILL.md"
        try:
            if file in written or (file.exists() and rule.name.encode() not in file.read_bytes()):
                file = folder / f"{name[:48].strip('-')}-{rule.name}" / "SKILL.md"
            description = (own[2] if own else " ".join(rule.text.split()))[:LONGEST_DESCRIPTION]
            fields = {
                "name": file.parent.name,
                "description": description,
                "metadata": {"rule": rule.name, "scope": rule.scope},
            }
            front = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=10**6)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"---\n{front}---\n\n{own[3] if own else rule.text}\n", "utf-8")
        except OSError as error:
            raise WellreadError(f"{file} cannot be written: {error.strerror}. Name another folder.") from error
        written.append(file)
    return written

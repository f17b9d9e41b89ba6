"""Decides, sentence by sentence and in code, whether what a language model wrote may be shown."""

from wellread.assistant.checking.checker import Checker
from wellread.assistant.checking.intents import intent
from wellread.assistant.checking.markers import renumbered, without_markers
from wellread.assistant.checking.splitter import Splitter
from wellread.assistant.checking.verdicts import Checked, SentenceSource, Support

__all__ = ["Checked", "Checker", "SentenceSource", "Splitter", "Support", "intent", "renumbered", "without_markers"]

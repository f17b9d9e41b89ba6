"""Token counts without a tokenizer."""

import string

# What a byte of UTF-8 costs, in twentieths of a token. A character beyond ASCII is charged at its first byte.
_COSTS = {
    bytes(range(0x80)): 20,  # digits are often a token each, as are line breaks
    string.punctuation.encode(): 14,
    string.ascii_lowercase.encode(): 4,
    b"jkqxz": 26,  # rare in English, so words with them are split more
    string.ascii_uppercase.encode(): 11,
    b" ": 4,
    bytes(range(0xC2, 0xCE)): 60,  # an accent breaks up the word around it
    bytes(range(0xCE, 0xE0)): 22,  # Greek, Hebrew, Arabic
    bytes(range(0xD0, 0xD4)): 17,  # Cyrillic
    b"\xe0": 30,  # Indic scripts, Thai
    bytes(range(0xE1, 0xF0)): 38,  # symbols, Chinese, Japanese
    bytes(range(0xEA, 0xEE)): 52,  # Korean
    bytes(range(0xF0, 0xF8)): 60,  # emoji
}
_COST_OF = {byte: cost for group, cost in _COSTS.items() for byte in group}
_TABLE = bytes(_COST_OF.get(byte, 0) for byte in range(256))
_SHAPES = bytes(48 if chr(byte).isdigit() else 97 if chr(byte).isalpha() else 32 for byte in range(128)) + b"." * 128


def estimate(text: str) -> int:
    """A little high for English and code. In other scripts it follows the small tokenizers, which need the most."""
    data = text.encode("utf-8", "replace")
    shapes = data.translate(_SHAPES)
    # A digit joins neither the space before it nor a letter after it.
    cost = sum(data.translate(_TABLE)) + 16 * shapes.count(b" 0") + 20 * shapes.count(b"0a")
    return max(cost // 20, shapes.count(b" a")) + 1  # a word is a token, however short


def at_least(text: str) -> int:
    """A count that no tokenizer stays under: tokens do not span words, nor many Chinese or Japanese characters."""
    data = text.encode("utf-8", "replace")
    ideographs = sum(map(data.count, range(0xE3, 0xEA)))
    return max(len(data.split()), ideographs // 3)

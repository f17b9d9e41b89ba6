"""The words and signs by which a sentence, or its question, announces arithmetic or a comparison."""

# ruff: noqa: E501  (a line break would end an entry)

import regex

from wellread.assistant.checking.lexicon import either, words

CUES = {
    name: regex.compile(rf"(?i)\b{either(listed)}\b|{signs}")
    for name, listed, signs in [
        (
            "sum",
            r"total\w*; sum; together; altogether; combined; plus; in all; adds? up; both; razem; łącznie; insgesamt"
            r"; zusammen; разом; загалом",
            r"\+|共|合计",
        ),
        (
            "difference",
            r"differ\w*; \w+er than; more; less; fewer; longer; shorter; higher; lower; minus; left; leav\w+; remain\w*"
            r"; gap; (?:in|de)creas\w+; rose; fell; grew; drop\w*; up; down; exceed\w*; sav\w+; apart; after; change"
            r"; różnica; więcej; mniej; mehr; weniger; більше; менше",
            r"\d [-−] \d|差|多|少",
        ),
        ("product", r"times; multipl\w+", r"\d\W{0,9}[×x*] ?\W?\d|×"),
        ("quotient", r"divid\w+; per; each; times; ratio; equal\w*; equivalent; worth; split", r"\d ?[/÷] ?\d"),
        ("average", r"average\w*; mean; średni\w+; durchschnitt\w*", "平均"),
    ]
}
WORKING = words(
    """total sum together altogether combined plus minus add difference more less fewer longer shorter higher lower left
    remain gap increase decrease rose fell grew drop exceed save apart change times multiply divide ratio equal equivalent
    worth split average mean x annual annually year yearly month monthly week weekly day daily quarter whole entire
    cost pay share percentage represent hotter colder cooler larger smaller bigger greater cheaper expensive spend"""
)
# 1 for the greater figure and -1 for the lesser, with what is measured where the word implies it.
COMPARISONS = {
    word: (direction, measured)
    for direction, measured, listed in [
        (1, "", "more most higher highest larger largest bigger biggest greater greatest"),
        (-1, "", "less least fewer fewest lower lowest smaller smallest"),
        (1, "time calendar length", "longer longest"),
        (-1, "time calendar length", "shorter shortest"),
        (1, "celsius fahrenheit", "hotter hottest warmer warmest"),
        (-1, "celsius fahrenheit", "colder coldest cooler coolest"),
        (1, "mass", "heavier heaviest"),
        (-1, "mass", "lighter lightest"),
        (-1, "money", "cheaper cheapest"),
    ]
    for word in listed.split()
}

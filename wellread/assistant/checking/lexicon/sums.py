"""The words and signs by which a sentence, or its question, announces arithmetic or a comparison."""

# ruff: noqa: E501  (a line break would end an entry)

import regex

from wellread.assistant.checking.lexicon import either, words

CUES = {
    name: regex.compile(rf"(?i)\b{either(listed)}\b|{signs}")
    for name, listed, signs in [
        (
            "sum",
            r"total\w*; sum; together; altogether; combined; plus; in all; add(?:s|ed|ing)?; both; (?:comes?|came|amounts?) to; brings?; overall; includ\w+; works? out; razem; łącznie; insgesamt"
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
    cost pay share percentage represent hotter colder cooler larger smaller bigger greater cheaper expensive spend
    first overall bill price fee charge budget outlay"""
)
# 1 for the greater figure and -1 for the lesser, with the kinds of unit and the column names that it implies.
COMPARISONS = {
    word: (direction, measured)
    for direction, measured, listed in [
        (1, "", "more most higher highest larger largest bigger biggest greater greatest"),
        (-1, "", "less least fewer fewest lower lowest smaller smallest"),
        (1, "time calendar length duration", "longer longest"),
        (-1, "time calendar length duration", "shorter shortest"),
        (1, "celsius fahrenheit temperature", "hotter hottest warmer warmest"),
        (-1, "celsius fahrenheit temperature", "colder coldest cooler coolest"),
        (1, "mass weight", "heavier heaviest"),
        (-1, "mass weight", "lighter lightest"),
        (1, "money price cost fee", "expensive costly costlier costliest pricier priciest dearer dearest"),
        (-1, "money price cost fee", "cheaper cheapest affordable"),
        (1, "length distance", "farther farthest furthest"),
        (-1, "length distance", "nearer nearest closer closest"),
        (1, "length height depth width", "taller tallest deeper deepest wider widest"),
        (-1, "length height depth width", "shallower shallowest narrower narrowest"),
        (1, "speed", "faster fastest"),
        (-1, "speed", "slower slowest"),
    ]
    for word in listed.split()
}

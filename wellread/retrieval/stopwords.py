"""Words too common to rank by, folded as the analyzer folds them. Queries drop them; the index keeps them."""


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


ENGLISH = _words(
    """a about also am an and any are as at be been being but by can could did do does doing for from had has have
    having he her him his how i if in into is it its me my of on or our she should so some such than that the their
    them then there these they this those to was we were what when where which while who whom whose why will with
    would you your"""
)
# Only words that mean nothing else in English, since one list serves every language.
OTHER = _words(
    """w z na sie nie jest sa czy jak jaki jaka jakie jakich jakiego jakim jakiej ktory ktora ktore ktorym kto gdzie
    kiedy ile dlaczego oraz przez dla od po ze za byl byla bylo
    і и в у на з с та що что це это як как де где коли когда хто кто які якии яка яке чи для до по за від от є
    der und ist das les et une est el los que"""
)
STOP_WORDS = ENGLISH | OTHER

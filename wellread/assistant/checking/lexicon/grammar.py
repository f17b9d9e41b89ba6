"""Words that hold a sentence together and claim nothing."""

# ruff: noqa: E501  (a line break would end an entry)

from wellread.assistant.checking.lexicon import words
from wellread.retrieval.analyzer import ENGLISH

ARTICLES = words("a an the its their his her your our my this these those any each every")
AUXILIARIES = words("is are was were has have had will would can could may might must shall should does do did")
BE = words("is are was were be been being")
SUBJECT_PRONOUNS = words("i you we it they he she this that these those there")
BEFORE_A_VERB = words("will would can cannot could may might must shall should do does did not you we they who which")
CONSEQUENCES = words("so therefore thus hence result reason consequently why because since")
PRONOUNS = words("it its they their them he his him she her this these those that there both")
PREPOSITIONS = words(
    """in on at by for from with of to under during after before since until upon within through between across per
    if when once unless as like via among throughout despite into onto over about w na im am у в"""
)
FUNCTION_WORDS = {
    "en": ENGLISH
    | ARTICLES
    | AUXILIARIES
    | (PREPOSITIONS - words("before after w na im у в"))
    | words(
        "s t d m ll re ve non us up out off both either whether though although whereas because yet itself themselves"
    ),
    "pl": words(
        """w we z ze na się jest są czy jak który która które którym kto gdzie kiedy ile oraz przez dla od do po za
        był była było i a o u to ten ta te tego tej że by aby lub albo ale przy jego jej ich być także też co"""
    ),
    "de": words(
        """der die das den dem des ein eine einen einem einer eines und oder ist sind war waren wird werden wurde
        wurden hat haben in im am an auf aus bei für mit von vom zu zum zur es sie er sich dass als auch wie um
        wenn ich du dich dir wir ihr ihnen noch nach"""
    ),
    "fr": words(
        "le la les un une des du de d l et ou est sont a à au aux en dans par pour sur avec que qui il elle se"
    ),
    "es": words("el la los las un una de del y o es son a al en por para con que se su sus lo está están"),
    "cyrillic": words(
        """і й и в у на з із с та що что це это як как де коли хто які який яка яке чи для до по за від от є а але
        або був була було були його її їх він вона вони при про о об також"""
    ),
    "han": words(
        "的 了 是 在 和 与 及 或 也 都 就 为 有 被 由 于 这 那 该 其 之 将 会 要 以 个 从 到 对 并 而 吗 呢 是 你 您"
    ),
}
TELLING_LETTERS = {"pl": "ąęłńśźż", "de": "äöüß", "fr": "èêç", "es": "ñ¿"}

NEGATORS = words(
    """not no never none neither nor cannot without except apart excluding nothing nobody nie bez oprócz nicht kein keine
    keinen keiner ohne ausser pas sans sauf sin не ні без крім немає нет 不 没 无 未"""
)
# Words that deny without a negator, so that "pets are banned" can back "no pets".
DENYING = words(
    """prohibit forbid ban bar refuse reject deny exclude fail lack unable avoid prevent free only stop absent closed
    optional exempt waive void instead rather unless impossible unchanged same ineligible disable off other
    decline contraindicated insufficient zakaz zabronione verboten заборонено 禁"""
)
NEGATIVE_PREFIXES = ("un", "non", "in", "im", "ir", "il", "dis", "nie", "не")
# Where a sentence parts into clauses. A negation reaches past the joiners into a list, but never past the others.
JOINERS = words("and or i oraz und et та і й и 和")
CLAUSE_OPENERS = words(
    """but while whereas although though because however which versus vs compared plus so then meaning ale natomiast
    ponieważ aber während weil mais pero але проте бо 但 而"""
)
CONDITIONS = words("if unless when until who where")  # end a negation, but not the clause

"""What a question names narrows its search: a file, a name, an identifier, a date, a sheet or a page.

Each of them chooses some documents, and gives a rule for the passages of the others. A rival, such as another client's
copy of one form, is left out. Any other passage only loses some of its score, since it may hold for all clients.
"""

from wellread.retrieval.dates import NamedDate, dates_asked
from wellread.retrieval.narrowing import by_dates, by_mentions, by_paths
from wellread.retrieval.narrowing.narrower import CollectionEvidence, Narrower, Narrowing, overlaps
from wellread.retrieval.narrowing.question_words import identifiers_in, is_english

LONGEST_QUESTION = 600  # characters; a longer text mentions much and names nothing


def dates_of_question(question: str) -> list[NamedDate]:
    if len(question) > LONGEST_QUESTION:
        return []
    codes = [each.span for each in identifiers_in(question)]
    asked = dates_asked(question, any_language=not is_english(question))
    return [each for each in asked if not overlaps(each.span, codes)]


def narrow(question: str, evidence: CollectionEvidence) -> Narrowing:
    if len(question) > LONGEST_QUESTION or not evidence.candidates:
        return Narrowing(question, question)
    narrower = Narrower(question, evidence)
    by_paths.by_files(narrower)
    by_paths.absent_from_a_series(narrower)
    dates = [each for each in dates_of_question(question) if narrower.is_free(each.span)]
    narrower.taken += [each.span for each in dates]
    by_paths.by_words(narrower)
    by_paths.by_page(narrower)
    by_mentions.by_identifiers(narrower)
    by_mentions.by_names(narrower)
    if dates:
        by_dates.by_dates(narrower, dates)
    by_paths.by_sheets(narrower)
    by_mentions.unknown_among_copies(narrower)
    return narrower.finished()

from wellread.ingest.utterances import attributed, utterance_spans


def quotations(*lines):
    text = "\n\n".join(lines)
    return [attributed(text, *span) or text[slice(*span)] for span in utterance_spans(text)]


def test_a_short_reply_of_the_same_day_is_quoted_with_what_it_follows():
    fault, reply = "[2026-09-14 10:30] Dr. Ray: The pump died. Sorry", "[2026-09-14 10:32] Bo: I will order one"
    later = "[2026-09-20 08:00] Dr. Ray: Buy:\nmilk\neggs"
    assert quotations("Our boat.", fault, reply, later) == ["Our boat.", f"{fault}\n{reply}", reply, later]


def test_each_sentence_of_a_long_speech_has_its_time_and_speaker():
    first, *_, last = quotations("[0:01:02] Bo: " + "We go on. " * 40 + "We stop.")
    assert (first, last) == ("[0:01:02] Bo: We go on.", "[0:01:02] Bo: … We stop.")


def test_prose_holds_no_utterance():
    assert quotations("[1] We sail at 6:30.", "[0:01:02] An example.", "[2026-09-14 10:32:01] INFO: up") == []

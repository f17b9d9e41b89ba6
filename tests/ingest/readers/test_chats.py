import datetime
import io
import json

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.readers.parts_support import damaged, ends_clearly, lines_and_origins, placed, texts, zipped
from tests.support import read_file

DAY = datetime.date(2026, 9, 14)


@pytest.mark.parametrize(
    "head",
    [
        "14/09/2026, 15:05 - ",
        "9/14/26, 3:05\u202fPM - ",
        "\u200e[14/09/2026, 15:05:09] ",
        "[9/14/26, 3:05:09 PM] ~\u202f",
        "14.09.26, 15:05 - ",
        "14-09-2026 15:05 - ",
        "[2026-09-14 15:05:09] ",
        "14/9/26, 3:05 p.\u00a0m. - ",
        "[14.9.2026 klo 15.05.09] ",
        "2026/9/14 下午3:05 - ",
        "2026. 9. 14. 오후 3:05 - ",
        "١٤\u200f/٩\u200f/٢٠٢٦، ٣:٠٥ م - ",
    ],
)
def test_whatsapp_is_read_in_each_locale(head):
    chat = read_file(
        "a.txt", f"{head}Ann Ray: Milk?\n\nEggs: six\n{head}\u202a+44 7700 900123\u202c: <Media omitted>\n"
    )
    assert [(block.line, block.text) for block in chat.blocks] == [
        (1, "[2026-09-14 15:05] Ann Ray: Milk?\n\nEggs: six"),
        (4, "[2026-09-14 15:05] +44 7700 900123: <Media omitted>"),
    ]
    assert (chat.date, chat.warnings) == (DAY, [])


@pytest.mark.parametrize(
    ("dates", "first", "is_guess"),
    [
        (["03/04/26", "13/04/26"], "2026-04-03", False),
        (["03/04/26", "03/13/26"], "2026-03-04", False),
        (["03/04/26", "04/01/26"], "2026-03-04", False),
        (["03/04/26", "04/04/26"], "2026-04-03", True),
        (["03/04/2569", "13/04/2569"], "03/04/2569", False),
    ],
)
def test_one_order_of_day_and_month_holds_for_the_whole_chat(dates, first, is_guess):
    chat = read_file("a.txt", "".join(f"{date}, 12:10 am - Bo: Hi\n" for date in dates))
    assert texts(chat)[0] == f"[{first} 00:10] Bo: Hi" and bool(chat.warnings) == is_guess


@given(st.lists(st.sampled_from(["H Ann Ray: @", "H @ left", "@", "", "H Bo:\n@", "H Bo: " + "So on. " * 150 + "@"])))
def test_no_line_of_a_chat_is_lost_or_misplaced(shapes):
    numbered = (shape.replace("@", f"w{number:03}") for number, shape in enumerate(shapes))
    text = "\n".join(["H Bo: Hi"] * (len(shapes) + 2) + [*numbered]).replace("H ", "14/09/2026, 10:32 - ")
    blocks = read_file("a.txt", text).blocks
    assert all(block.text.startswith("[2026-09-14 10:32] ") and len(block.text) < 650 for block in blocks)
    for word in (f"w{number:03}" for number, shape in enumerate(shapes) if shape):
        lines = [each.line + each.text.count("\n", 0, each.text.index(word)) for each in blocks if word in each.text]
        assert lines == [text.count("\n", 0, text.index(word)) + 1]


TURNS = [("Ray, Ann (she/her)", 3, "Who has the key?"), ("Bo", 8, "I do."), ("Ray, Ann (she/her)", 9, "Good.")]


@pytest.mark.parametrize(
    "form",
    [
        "{0}   0:0{1}\n{2}\n",
        "[{0}] 00:00:0{1}\n{2}\n",
        "0:0:{1}.120 --> 0:0:9.5\n{0}\n{2}",
        "00:00:0{1}\t{0}:\t{2}",
        "00:00:0{1}\n\n{0}: {2}",
    ],
)
def test_transcripts_are_read_from_text_and_from_word(form):
    paragraphs = ["Keys", "September 14, 2026, 2:04PM", *(form.format(*turn) for turn in TURNS)]
    word, saved = docx.Document(), io.BytesIO()
    for each in paragraphs:
        word.add_paragraph(each)
    word.save(saved)
    for meeting in (read_file("a.txt", "\n\n".join(paragraphs)), read_file("a.docx", saved.getvalue())):
        assert texts(meeting) == paragraphs[:2] + [f"[{DAY}, 0:00:0{at}] {name}: {said}" for name, at, said in TURNS]
        assert meeting.date == DAY


@pytest.mark.parametrize(
    "text",
    [
        "[2026-09-14 10:32:01] INFO: Is it up?\n[2026-09-14 10:32:02] Error: It is not.",
        "[2026-09-14 10:32:01] Backup: Started.\n[2026-09-14 10:32:02] Mailer: Sent.",
        "14/09/2026, 10:32 - sshd[12]: Started.\n14/09/2026, 10:33 - app.main: Done.",
        "14/09/2026, 10:32 - Fed the cat\n15/09/2026, 10:33 - Fed it again",
        "10:32:01 Backup: Started.\n10:32:02 Mailer: Sent.\n10:32:03 Backup: Done.",
        "Room A 9:00\nWhy knots?\nRoom B 9:30\nSails, part 1.\nRoom A 10:15\nTides.",
        "John 3:16\nA verse.\nJohn 3:17\nAnother verse.",
        "Intro 0:00\nWe begin.\nThe Hull 2:13\nWe sand it.\nThe Mast 7:41\nWe raise it.",
        "Note: Read this.\nStep: Wait.\n00:05:00\nNote: Done.",
    ],
)
def test_other_text_with_times_stays_as_it_is(text):
    assert texts(read_file("a.txt", text)) == [text]


ANN, BO = "U04AB12CD", "U04EF34GH"
USERS = [
    {
        "id": ANN,
        "team_id": "T1",
        "name": "ann",
        "tz": "Asia/Tokyo",
        "profile": {"real_name": "Ann Ray", "title": "Cook"},
    },
    {"id": BO, "team_id": "T1", "name": "bo", "profile": {"real_name": "Bo Lind"}},
]
CHANNELS = [{"id": "C02GALLEY", "name": "galley", "created": 1, "members": [ANN, BO], "purpose": {"value": "Food"}}]


def ts(minute):
    return f"{1789376400 + 60 * minute}.000200"


def message(minute, user, text, **more):
    return {"type": "message", "ts": ts(minute), "text": text, **({"user": user} if user else {}), **more}


def export(*messages):
    files = {"users.json": USERS, "channels.json": CHANNELS, "galley/2026-09-14.json": messages}
    return {name: json.dumps(content, indent=4) for name, content in files.items()}


def test_a_slack_export_has_names_for_ids_and_each_message_as_it_last_stood():
    files = export(
        message(0, BO, f"<@{BO}> has joined the channel", subtype="channel_join"),
        message(1, ANN, f"<!here> <@{BO}> fish &amp; chips in <#C02GALLEY>?", thread_ts=ts(1)),
        message(2, ANN, "At five."),
        message(3, BO, "See <https://a.example/m|the menu>", thread_ts=ts(1), files=[{"id": "F1", "name": "m.pdf"}]),
        message(4, ANN, "At six.", subtype="message_changed", original={"ts": ts(2), "text": "At five."}),
        message(5, None, "", bot_id="B1", username="Oven", attachments=[{"title": "Hot", "fallback": "x"}]),
        message(6, BO, "Oops"),
        message(7, None, "", subtype="message_deleted", deleted_ts=ts(6)),
    )
    archive = read_file("a.zip", zipped({f"Ship/{name}": text for name, text in files.items()}))
    assert texts(archive) == [
        "real name: Ann Ray; name: ann; title: Cook",
        "real name: Bo Lind; name: bo",
        "name: galley; purpose: Food; members: Ann Ray, Bo Lind",
        "[2026-09-14 18:01] Ann Ray: @here @Bo Lind fish & chips in #galley?",
        "[2026-09-14 18:03] Bo Lind: See the menu (https://a.example/m)\n(file: m.pdf)",
        "[2026-09-14 18:02] Ann Ray: At six.",
        "[2026-09-14 18:05] Oven: Hot",
        "[2026-09-14 18:00] Joined the channel: Bo Lind",
    ]
    assert placed(archive)[-1][0] == ("Ship/galley/2026-09-14.json",)
    assert (archive.date, archive.warnings) == (DAY, [])


def test_a_day_of_slack_on_its_own_has_the_names_in_its_profiles():
    messages = [message(0, ANN, f"Ask <@{BO}>", user_profile={"real_name": "Ann Ray"})]
    day = read_file("a.json", json.dumps(messages, indent=4))
    assert lines_and_origins(day) == [("[2026-09-14 09:00] Ann Ray: Ask @unknown 4GH", (5, 5))]
    assert day.date == DAY and "users.json" in day.warnings[0]


@pytest.mark.parametrize(
    "records",
    [
        [{"type": "message", "ts": "1789376400.1", "user": "bo", "level": "high"}],
        [{"id": "C1001", "created": 1, "members": [], "level": "high"}],
        [message(0, ANN, "Hi"), {"level": "high"}],
    ],
)
def test_other_json_keeps_all_its_fields(records):
    assert "level: high" in "\n".join(texts(read_file("a.json", json.dumps(records))))


def test_a_folder_of_slack_takes_its_names_from_users_json_unless_that_is_ignored(library, docs):
    for top in ("open", "closed"):
        (docs / top / "galley").mkdir(parents=True)
        for name, text in export(message(0, ANN, "The kettle leaks.")).items():
            (docs / top / name).write_text(text)
    (docs / "closed" / ".wellreadignore").write_text("users.json")
    library.ingest(docs)
    assert {hit.text for hit in library.search("kettle", mode="bm25")} == {
        "[2026-09-14 18:00] Ann Ray: The kettle leaks.",
        "[2026-09-14 09:00] unknown 2CD: The kettle leaks.",
    }


SAMPLES = [
    "9/14/26, 3:05 PM - Ann: Hi?\n9/15/26, 3:06 PM - Bo: Yes",
    "Ann  0:03\nHi.\nBo  0:04\nYes.",
    json.dumps([message(0, ANN, f"<@{BO}>"), message(1, BO, "x", subtype="message_changed", original_ts=ts(0))]),
]


@given(st.sampled_from(SAMPLES).map(str.encode).flatmap(damaged))
def test_damaged_chats_end_clearly(data):
    assert ends_clearly("a.json" if data.startswith(b"[") else "a.txt", data)


def test_what_a_message_strikes_out_is_not_in_its_text():
    said = "Meet at ~five~ six, ~10 or ~20 of us, `a ~b~ c`"
    whatsapp = read_file("a.txt", f"14/09/2026, 09:00 - Bo: {said}\n14/09/2026, 09:01 - Al: Ok")
    slack = read_file("a.json", json.dumps([message(0, BO, said, user_profile={"real_name": "Bo"})]))
    assert texts(whatsapp)[0] == texts(slack)[0] == "[2026-09-14 09:00] Bo: " + said.replace("~five~ ", "")

"""With no model, among documents of one form and the messages of a chat, an answer is the right one's and is whole."""

import pytest

from tests.support import write
from wellread import Library

BILLS = {2031: "paid", 2032: "overdue", 2033: "paid", 2035: "overdue", 2036: "paid", 2038: "paid", 2039: "overdue"}
CHAT = """\
03/02/2025, 09:03 - Ines: does anyone know when the electrician is coming?
03/02/2025, 09:05 - Tom: monday at 9
03/02/2025, 09:06 - Ravi: I left the van keys with the porter
04/02/2025, 08:40 - Tom: the electrician moved it to friday at 3pm
04/02/2025, 11:00 - Ravi: my sister is coming to lunch
05/02/2025, 14:10 - Ines: I'm away from 4 to 8 March
05/02/2025, 14:12 - Ravi: who has the ladder?
05/02/2025, 14:15 - Ines: me
"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    docs = tmp_path_factory.mktemp("office")
    for number, status in BILLS.items():
        text = f"BILL BL-{number}\n\nDate: 1 May 2025\nTotal: €{number - 1900}.00\nStatus: {status}"
        write(docs / "bills" / f"BL-{number}.txt", text)
    for number, thing in ((11, "kettle"), (12, "toaster")):
        write(docs / f"scan_00{number}.txt", f"Receipt for a {thing}. It cost {number + 20} euros.")
    storage = "\n\n## Storage\n\nWe store the furniture for €45 a month."
    for client, rent, more in (("ashby", 900, ""), ("birley", 750, storage)):
        write(docs / "tenants" / client / "lease.md", f"# Lease\n\n## Rent\n\nThe monthly rent is €{rent}.{more}")
    write(docs / "calls.md", "Ashby rang about the gutter.")
    write(docs / "WhatsApp Chat with Yard.txt", CHAT)
    with Library(tmp_path_factory.mktemp("home")) as library:
        library.ingest(docs)
        yield library


@pytest.mark.parametrize("name", ["BL-2034", "bl-2034", "bill 2034", "BL-9999", "bl-2025", "scan_0999", "scan 0013"])
def test_a_number_that_a_series_lacks_gets_no_other_ones_figures(office, name):
    assert office.ask(f"how much is {name}").answer == f"No document mentions {name}."


@pytest.mark.parametrize("name", ["BL-2035", "bl-2035", "bill 2035"])
def test_a_number_that_it_has_gets_only_its_own(office, name):
    answer = office.ask(f"what is the total of {name}")
    assert "€135.00" in answer.answer and all(each.path.endswith("BL-2035.txt") for each in answer.citations)

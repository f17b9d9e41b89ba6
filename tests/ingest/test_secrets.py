"""Every secret here is made up."""

import base64
import hashlib
import io
import json
import os
import threading
import zipfile
from dataclasses import replace
from email.message import EmailMessage

import openpyxl
import pytest

from tests.support import counts, found, posix_only, prose, read_file, searchable, write
from wellread import UsageError, WellreadError
from wellread.ingest import secrets, uploading
from wellread.store import collections, documents

WORD = "Quokka7rain"
RANDOM = base64.b64encode(hashlib.sha512(b"made up").digest(), b"Ab").decode()[:64]
TOKEN = "ghp" + "_" + RANDOM[:36]
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n{RANDOM[::-1]}\n-----END RSA PRIVATE KEY-----\n"
CHROME = f"name,url,username,password,note\nMy bank,https://bank.test/,ada,{WORD},\n"


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def mail(body, attached=None):
    message = EmailMessage()
    message["From"], message["Subject"] = "ada@mail.test", "Ferry"
    message.set_content(body)
    if attached:
        message.add_attachment(attached.encode(), "text", "csv", filename="export.csv")
    return bytes(message)


SECRET = {
    "chrome.csv": CHROME,
    "chrome-wide.csv": CHROME.encode("utf-16"),
    "chrome.txt": CHROME,
    "weak.csv": "url,username,password\nhttps://a.test,ada,sunshine\nhttps://b.test,ada,Marmalade\n",
    "german.csv": f"Meine Zugänge\n\nTitel;Benutzername;Passwort\nBank;ada;{WORD}\n".encode("cp1252"),
    "bitwarden.csv": f'folder,name,notes,login_uri,login_username,login_password\n,Bank,"a\nb",https://b.test,ada,{WORD}\n',
    "ada_accessKeys.csv": f"Access key ID,Secret access key\nAKIA{'Q7' * 8},{RANDOM[:20]}/{RANDOM[20:39]}\n",
    "bitwarden.json": json.dumps({"items": [{"name": "Bank", "login": {"username": "ada", "password": WORD}}]}),
    "pasted.json": f'```json\n{{"password": "{WORD}"}}\n```',
    "export.data": json.dumps({"fields": [{"designation": "password", "value": WORD}]}),
    "keepass.xml": f"<Entry><String><Key>Password</Key><Value>{WORD}</Value></String></Entry>",
    "sites.xml": f"<Servers><Server><Host>ftp.test</Host><Pass>{WORD}</Pass></Server></Servers>",
    "web.config": f'<appSettings>\n<add key="DbPassword" value="{WORD}" />\n</appSettings>',
    "house.xlsx": workbook(
        Costs=[["Item", "Cost"], *([f"Item {n}", n] for n in range(40))], Web=[["Site", "Password"], ["Bank", WORD]]
    ),
    "oauth.json": json.dumps({"refresh_token": f"1//{RANDOM}", "scopes": ["mail"]}),
    "account.json": json.dumps({"type": "service_account", "private_key": PEM}),
    "wellread.toml": f'model = "openai:gpt"\napi_key = "{RANDOM[:24]}"\n',
    "production": f"# The live site\nDEBUG=0\nexport DB_PASSWORD='{WORD}'\n",
    "database.txt": f"DATABASE_URL=postgres://app:{WORD}@db.test/app\n",
    "database.yml": "production:\n  user: app\n  password: correct horse battery staple\n",
    "cloud": f"[default]\naws_secret_access_key = {RANDOM[:40]}\n",
    "cluster.yaml": f"users:\n- name: ada\n  user:\n    client-key-data: {RANDOM}\n",
    "npmrc": f"//registry.test/:_authToken={RANDOM}\n",
    "netrc.txt": f"machine ftp.test login ada password {WORD}\n",
    "gh.txt": TOKEN,
    "stuff.txt": f"Bank\nuser: ada\npassword: {WORD}\n\nMail\nuser: ada\npassword: Pq7$wwe13",
    "deploy.sh": f"#!/bin/sh\nexport DB_PASSWORD={WORD}\nexport API_TOKEN={RANDOM[:24]}\n./run\nsleep 1\necho done",
    "pgpass.txt": f"db.test:5432:shop:ada:{WORD}",
    "deploy.py": f"import api\n\n\ndef main():\n    return api.connect(token='{TOKEN}')\n\n\nmain()\n",
    "My passwords.txt": f"Bank {WORD}\nMail: ada / hunter2go\n",
    "server.txt": f"# For the web server\n{PEM}",
    "runbook.md": f"# Runbook\n\n{prose(1, 400)}\n\n```\n{PEM}```\n\n{prose(2, 9)}".encode("utf-16"),
    "key.html": f"<html><body><p>{PEM.replace(chr(10), '<br>')}</p>",
}
ORDINARY = {
    "password-policy.md": "# Passwords\n\nA password has 12 characters.\n\nPassword: required\n\nNever share a token.",
    "house.md": f"# House\n\nThe wifi password is {WORD}.\n\nWater the ferns on Sunday.",
    "audit.csv": "user,password,changed\nada,expired,2024-01-02\nbob,valid,2024-03-04\n",
    "columns.csv": "name,password_length,token\nada,12,walk\nbob,14,walked\n",
    "tests.log": "PASS: addr2line\nPASS: base64url\n",
    "tool.py": "def connect(\n    user, password,\n    host, timeout1,\n): ...\n" + "def f(): ...\n" * 20,
    "links.json": json.dumps({"badge": f"https://a.test/b.svg?token={RANDOM}", "file": f"https://a.test/?t={TOKEN}"}),
    "typed.py": "def sign(\n    private_key: x25519.X25519PrivateKey,\n): ...\n",
    "exam.csv": "name,pass\nAda,passed\nBob,failed\n",
    "settings.example": "API_KEY=your-key-here\nDB_PASSWORD=changeme\nTOKEN=${TOKEN}\nSECRET=<secret>\nPASSWORD=\n",
    "compose.yml": "db:\n  image: postgres\n  environment:\n    POSTGRES_PASSWORD: postgres\n",
    "workflow.yml": "env:\n  token: ${{ secrets.PYPI_TOKEN2 }}\n  private_key: /etc/ssl/site2.key\n",
    "fi.json": json.dumps({"password": "Salasana", "new_password": "Enter your new password"}),
    "page.json": json.dumps({"items": ["a"], "nextPageToken": RANDOM}),
    "login.py": "password = getpass()\napi_key = os.environ['API_KEY']\ntoken = self.token\n",
    "parser.py": 'START = "-----BEGIN RSA PRIVATE KEY-----"\nEND = "-----END RSA PRIVATE KEY-----"\n',
    "keys.md": "A key looks like this:\n\n    -----BEGIN PRIVATE KEY-----\n    MIIEvQIBADANBgkq...\n",
    "manual.md": 'Set it first.\n\nIt is read at the start.\n\n    api_key = "sk-xxxxxxxxxxxxxxxxxxxxxxxX"\n',
}


@pytest.mark.parametrize("name", SECRET | ORDINARY)
def test_content_tells_a_file_of_secrets_from_a_document(name):
    blocks = read_file(name, (SECRET | ORDINARY)[name]).blocks
    assert bool(secrets.reason_by_content(blocks, name)) == (name in SECRET)


def test_a_copy_of_a_file_of_secrets_is_known_by_its_name():
    known = ["credentials (1).json", "credentials.yml", "prod.env.bak", "token.json", "id_rsa copy", ".ssh/config"]
    others = ["credentials.md", "tokens.json", ".env.example", "credentials/guide.md", "monkey"]
    assert list(filter(secrets.reason_by_path, known + others)) == known


def names_in(remarks):
    return [os.path.basename(each.path) for each in remarks]


def test_secrets_are_skipped_and_named_even_when_named_outright(library, docs, cli, home):
    files = [write(docs / name, text) for name, text in {"a.csv": CHROME, "id_rsa": PEM, "b.md": "Ferries."}.items()]
    assert names_in(library.ingest(docs, dry_run=True).secrets) == ["a.csv", "id_rsa"]
    for paths in ([docs], files, []):
        report = library.ingest(*paths)
        assert (names_in(report.secrets), report.skipped, report.problems) == (["a.csv", "id_rsa"], {"secret": 2}, [])
    shown = cli.run("ingest", *files)
    assert shown.returncode == 0 and "a.csv: it lists passwords" in shown.stdout and "--allow-secrets" in shown.stdout
    assert searchable(library) == ["b.md"]
    assert not any(WORD.encode() in each.read_bytes() for each in home.rglob("*") if each.is_file())


def test_the_flag_holds_for_the_files_that_had_secrets_when_it_was_given(library, docs):
    write(docs / "a.csv", CHROME)
    write(docs / "notes.txt", "Ferries.")
    assert counts(library.ingest(docs, write(docs / ".env", "A=1"), allow_secrets=True)) == {"added": 3}
    reports = library.watch(docs, stop=threading.Event())
    assert next(reports).secrets == []
    reports.close()
    for name in ("a.csv", "b.csv", "notes.txt"):
        write(docs / name, CHROME.replace(WORD, "Wombat8snow"))
    write(docs / ".env", "A=2")
    report = library.ingest()
    assert (names_in(report.secrets), found(library, "Wombat8snow")) == (["b.csv", "notes.txt"], ["a.csv"])
    assert counts(report) == {"updated": 2, "removed": 1}
    with pytest.raises(UsageError, match="Name the files"):
        library.ingest(allow_secrets=True)


def test_parts_with_secrets_are_left_out_and_named(library, docs):
    archive = write(docs / "a.zip", zipped({"x/export.csv": CHROME, ".env": "A=1", "x/b.md": "Ferries."}))
    write(docs / "b.zip", zipped({"export.csv": CHROME}))
    write(docs / "c.eml", mail("The ferry leaves at six.", CHROME))
    write(docs / "d.eml", mail(f"Here it is.\n\n{PEM}"))
    report = library.ingest(docs)
    assert [each.reason.partition(" in it was skipped")[0] for each in report.warnings] == [
        ".env",
        "x/export.csv",
        "export.csv",
        "the text of Ferry",
    ]
    assert (names_in(report.secrets), found(library, f"{WORD} {RANDOM}")) == (["b.zip"], [])
    assert found(library, "six") == ["c.eml"]
    library.ingest(archive, allow_secrets=True)
    assert found(library, WORD) == ["a.zip"]


def test_uploads_and_added_texts_are_refused(library):
    for name, data in (("export.csv", CHROME), ("prod.env", "A=1")):
        with pytest.raises(UsageError, match=f"{name} was not added.*Take the secrets out"):
            uploading.add_file(library.services.ingester, "default", f"text:uploads/ada/{name}", data.encode())
    with pytest.raises(UsageError, match="allow_secrets=True"):
        library.add_text(PEM)
    library.add_text(CHROME, "mine", allow_secrets=True)
    assert found(library, WORD) == ["text:mine"]


def test_a_key_in_prose_is_read_with_a_warning(library, docs):
    write(docs / "a.md", f"We moved the site.\n\nAda's old one was {TOKEN} until May.")
    assert [each.reason for each in library.ingest(docs).warnings] == [secrets.STRAY_KEY]


def test_secrets_that_were_stored_unjudged_are_named_and_withheld_until_purged_or_allowed(library, docs):
    export, archive = (
        write(docs / "a.csv", CHROME),
        write(docs / "b.zip", zipped({"c.csv": CHROME, "d.md": prose(1, 9)})),
    )
    write(docs / "e.md", "The bank opens at nine.")
    library.ingest(docs, allow_secrets=True)
    with library.services.database.writing() as connection:
        held = documents.every(connection, collections.find(connection, "default"))
        unjudged = [
            replace(each, relied_on={k: v for k, v in each.relied_on.items() if k != "secrets"}) for each in held
        ]
        documents.save_relied_on(connection, unjudged)

    for _ in range(2):
        answer = library.ask("What is the password of my bank?")
        assert WORD not in repr(answer) and f"remove --purge {export}" in " ".join(answer.notices)
        assert found(library, "bank") == ["e.md"]
        assert names_in(library.status().collections[0].stored_secrets) == ["a.csv", "b.zip"]
        with pytest.raises(WellreadError, match="--purge"):
            library.show(export)
        write(export, CHROME + "\n")
        assert names_in(library.ingest(docs).stored_secrets) == ["a.csv", "b.zip"]
    assert sum("remove --purge" in each.detail for each in library.doctor(dry_run=True).checks) == 2

    library.remove(export, purge=True)
    assert library.ingest(archive, allow_secrets=True).stored_secrets == []
    assert found(library, WORD) == ["b.zip"]


@posix_only
def test_links_do_not_lead_to_keys_or_to_wellreads_own_files(library, docs, tmp_path, home):
    (docs / "keys").symlink_to(write(tmp_path / ".ssh" / "config", "Host ferry").parent)
    (docs / "own").symlink_to(write(home / "note.md", "Text.").parent)
    (docs / "more").symlink_to(write(tmp_path / "more" / "a.md", "Text.").parent)
    assert [str(tmp_path / "more") in notice for notice in library.ingest(docs).notices] == [True]
    assert names_in(library.ingest(docs / "keys").secrets) == ["config"]
    assert (searchable(library), library.ingest(docs).notices) == (["a.md"], [])


def test_a_folder_of_credentials_is_skipped_and_named(library, docs):
    write(docs / "credentials" / "bank", "Text.")
    write(docs / "a.zip", zipped({"credentials/bank": "Text."}))
    assert (names_in(library.ingest(docs).secrets), searchable(library)) == (["a.zip", "credentials"], [])


def test_the_shells_star_keeps_the_ignore_file_in_force_below_it(library, docs):
    write(docs / ".wellreadignore", "private.md")
    for name in ("private.md", "sub/private.md", "sub/open.md"):
        write(docs / name, "Text.")
    report = library.ingest(docs / "private.md", docs / "sub")
    assert ([each.path for each in report.warnings], report.skipped) == ([str(docs / "private.md")], {"ignored": 1})

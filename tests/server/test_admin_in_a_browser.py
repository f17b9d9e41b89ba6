"""The admin's pages in Chromium, and signing in at an OpenID Connect provider that runs on loopback."""

# ruff: noqa: F811  the fixtures are imported
import secrets
from contextlib import closing

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey
from playwright.sync_api import expect

from tests.server.browser import chromium  # noqa: F401
from tests.server.oidc_provider import CLIENT, SECRET, Provider
from tests.server.support import Server, new_key
from tests.stores import fresh_store, only
from wellread import Library
from wellread.errors import UsageError
from wellread.server.oidc import Identity, open_provider
from wellread.server.state import AppState

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def provider():
    with closing(Provider()) as it:
        yield it


@pytest.fixture(scope="module")
def shared_server(provider, tmp_path_factory):
    home = tmp_path_factory.mktemp("oidc")
    settings = {"oidc_issuer": provider.url + "/", "oidc_client_id": CLIENT, "oidc_client_secret": SECRET}
    settings |= {"oidc_admins": "Boss@example.org", "oidc_allowed": "example.org", "oidc_collections": "handbook"}
    with fresh_store() as store:
        with only(store):
            started = Server(home=home, **settings)
        with closing(started):
            assert started.http().get("/api/documents").status_code == 401  # though it has no keys
            yield started, store | {"WELLREAD_HOME": home}


@pytest.fixture
def server(shared_server):
    with only(shared_server[1]):
        yield shared_server[0]


def register(provider, email, subject=None, **claims):
    subject = subject or secrets.token_hex(4)
    provider.people[subject] = {"email": email, "email_verified": True} | claims
    return subject


@pytest.fixture
def sign_in(server, provider):
    """Gives a client. Its `reply` is the server's to the provider's callback."""

    def as_(email, subject=None, change=lambda url: url, **claims):
        client = server.http(origin=server.url)
        client.subject = register(provider, email, subject, **claims)
        client.asked = client.get("/sign-in/oidc", params={"next": "//elsewhere.invalid"}).headers["location"]
        client.callback = server.http().post(client.asked, data={"sub": client.subject}).headers["location"]
        client.reply = client.get(change(client.callback))
        client.is_in = client.get("/api/memories").status_code == 200
        return client

    return as_


def test_an_admin_signs_in_at_the_provider_and_manages_keys_and_people_on_a_phone(chromium, server, provider, sign_in):
    faults = []
    with closing(
        chromium.new_context(base_url=server.url, viewport=PHONE, permissions=["clipboard-read", "clipboard-write"])
    ) as context:
        page = context.new_page()
        page.on(
            "console",
            lambda line: line.type == "error" and page.url.startswith(server.url) and faults.append(line.text),
        )
        page.on("pageerror", lambda error: faults.append(str(error)))

        def click(name, role="button"):
            page.get_by_role(role, name=name, exact=True).filter(visible=True).click()
            page.wait_for_load_state()
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        page.goto("/admin")
        page.get_by_role("link", name="Continue with localhost").click()
        page.get_by_label("Subject").fill(register(provider, "boss@example.org", "boss"))
        page.keyboard.press("Enter")
        page.wait_for_url(f"{server.url}/admin")
        entries = [each.bounding_box() for each in page.locator(".top nav a:visible").all()]
        assert len(entries) == 6 and len({each["y"] for each in entries}) == 1
        assert all(each["x"] + each["width"] <= PHONE["width"] for each in entries)

        click("Keys", "link")
        page.get_by_text("New key").click()
        page.get_by_label("User", exact=True).fill("robot")
        page.get_by_label("Only some").check()
        page.get_by_label("Others, not made yet").fill("hr, legal")
        click("Make the key")
        click("Copy")
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        robot = server.http(secret := page.evaluate("navigator.clipboard.readText()"))
        assert robot.get("/api/proposals").status_code == 403
        page.reload()
        assert secret not in page.content()
        page.get_by_text("user · hr, legal").click()
        page.locator("select:visible").select_option("reviewer")
        click("Save")
        assert robot.get("/api/proposals").status_code == 200
        page.get_by_text("reviewer · hr, legal").click()
        page.get_by_text("Revoke…").filter(visible=True).click()
        click("Revoke for good")
        assert robot.get("/api/proposals").status_code == 401

        click("People", "link")
        page.get_by_text("Invite someone").click()
        page.get_by_label("Email address").fill("Guest@example.net")
        click("Invite")
        guest = sign_in("guest@example.net")
        assert guest.is_in
        page.locator("summary", has_text="guest@example.net").click()
        page.get_by_text("Block…").filter(visible=True).click()
        click("Block")
        assert guest.get("/api/memories").status_code == 401
        click("Sign out")
        expect(page.get_by_label("Your key")).to_be_visible()
    assert faults == []


def test_only_verified_addresses_that_are_allowed_get_in_and_as_plain_users(sign_in):
    assert sign_in("Kim@Example.org").get("/api/proposals").status_code == 403
    for email, claims in (
        ("someone@example.net", {}),
        ("a@evil-example.org", {}),
        ("a@example.org@example.net", {}),
        ("new@example.org", {"email_verified": False}),
        ("new@example.org", {"email_verified": "false"}),
        ("boss@example.org", {"email_verified": None}),
    ):
        refused = sign_in(email, **claims)
        assert (refused.reply.status_code, refused.is_in) == (403, False), (email, claims)
    listed = sign_in("boss@example.org", "boss").get("/api/admin/accounts").json()["accounts"]
    assert [(each["role"], each["collections"]) for each in listed if each["user"] == "kim@example.org"] == [
        ("user", ["handbook"])
    ]


def test_no_collection_is_renamed_to_one_that_newcomers_are_given(sign_in):
    boss = sign_in("boss@example.org", "boss")
    for each in boss.get("/api/admin/accounts").json()["accounts"]:
        boss.patch(f"/api/admin/accounts/{each['id']}", json={"collections": None})
    boss.post("/api/collections", json={"name": "salaries"})
    assert boss.patch("/api/collections/salaries", json={"name": "handbook"}).status_code == 409


def test_newcomers_read_every_collection_unless_the_setting_names_some(provider, monkeypatch):
    settings = {"issuer": provider.url, "client_id": CLIENT, "admins": "boss@example.org", "allowed": "example.org"}
    for name, value in settings.items():
        monkeypatch.setenv(f"WELLREAD_OIDC_{name.upper()}", value)
    with Library() as library:
        account = open_provider(AppState(library)).admit(Identity("1", "kim@example.org", "example.org"))
    assert (account.role, account.collections) == ("user", None)


def test_nobody_takes_over_a_name_unless_an_admin_invites_them(server, sign_in):
    boss, first = sign_in("boss@example.org", "boss"), sign_in("lee@example.org")
    first.post("/api/memories", json={"text": "Be brief.", "kind": "procedural"})
    assert not sign_in("lee@example.org").is_in  # the address was given to someone else
    assert "Be brief" in sign_in("married@example.org", first.subject).get("/api/memories?all=true").text
    assert not sign_in("lee@example.net", first.subject).is_in  # the settings let them in, and no longer do
    holder = server.http(new_key("ada@example.org"))
    holder.post("/api/memories", json={"text": "Use metres.", "kind": "procedural"})
    assert "already belongs" in sign_in("ada@example.org").reply.text
    account = boss.post("/api/admin/accounts", json={"email": "ada@example.org"}).json()
    assert not sign_in("ada@example.org", email_verified=False).is_in
    ada = sign_in("ada@example.org")
    assert "Use metres" in ada.get("/api/memories?all=true").text

    address = f"/api/admin/accounts/{account['id']}"
    boss.patch(address, json={"blocked": True})
    assert [each.get("/api/memories").status_code for each in (ada, holder)] == [401, 401]
    assert "blocked" in sign_in("ada@example.org", ada.subject).reply.text and not sign_in("ada@example.org").is_in
    boss.patch(address, json={"blocked": False})
    assert ada.get("/api/memories").status_code == 401 and sign_in("ada@example.org", ada.subject).is_in
    boss.post("/api/admin/accounts", json={"email": "never@example.org", "role": "admin"})
    own = next(
        each for each in boss.get("/api/admin/accounts").json()["accounts"] if each["user"] == "boss@example.org"
    )
    assert boss.patch(f"/api/admin/accounts/{own['id']}", json={"blocked": True}).status_code == 409


def test_the_state_the_code_and_the_id_token_are_checked(server, provider, sign_in, monkeypatch):
    def with_claims(**changed):
        return lambda header, claims, key: jwt.encode(header, claims | changed, key)

    monkeypatch.setattr(provider, "sign", with_claims(email=None))  # so that the address is asked for separately
    good = sign_in("sam@example.org", "sam")
    assert good.is_in and good.reply.headers["location"] == "/"
    assert server.http().get(good.callback).status_code == 401
    for field in ("state=", "code="):
        assert not sign_in("sam@example.org", "sam", lambda url, field=field: url.replace(field, field + "x")).is_in
    for provider.sign in (
        with_claims(nonce="other"),
        with_claims(aud="other"),
        with_claims(iss="http://localhost"),
        with_claims(exp=1),
        lambda header, claims, key: jwt.encode(header, claims, RSAKey.generate_key()),
        lambda header, claims, key: f"eyJhbGciOiJub25lIn0.{jwt.encode(header, claims, key).split('.')[1]}.",  # alg none
    ):
        refused = sign_in("sam@example.org", "sam")
        assert not refused.is_in and "ID token was not accepted" in refused.reply.text
    monkeypatch.setattr("tests.server.oidc_provider.SECRET", "changed")
    assert "oidc_client_secret" in sign_in("sam@example.org", "sam").reply.text


def test_wrong_settings_stop_the_start_and_name_the_setting(provider, monkeypatch):
    right = {"oidc_issuer": provider.url, "oidc_client_id": "wellread", "oidc_admins": "boss@example.org"}
    for wrong, named in (
        ({"oidc_issuer": ""}, "oidc_issuer"),
        ({"oidc_issuer": f"{provider.url}/realm"}, "404.*oidc_issuer"),
        ({"oidc_issuer": provider.url.replace("localhost", "127.0.0.1")}, "does not match.*oidc_issuer"),
        ({"oidc_issuer": "http://provider.invalid"}, "https://"),
        ({"oidc_client_id": ""}, "oidc_client_id"),
        ({"oidc_admins": ""}, "oidc_admins"),
        ({"oidc_admins": "example.org"}, "OIDC_ADMINS must list email addresses"),
        ({"oidc_allowed": "*"}, "no wildcard"),
    ):
        with monkeypatch.context() as patch, pytest.raises(UsageError, match=named):
            for name, value in (right | wrong).items():
                patch.setenv(f"WELLREAD_{name.upper()}", value)
            with Library() as library:
                open_provider(AppState(library))

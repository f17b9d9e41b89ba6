import runpy
import subprocess
import sys
import traceback

import pytest

from tests.support import PROJECT, write
from wellread import Library, UsageError, WellreadError
from wellread.settings import VARIABLES, load_settings


def test_arguments_beat_variables_which_beat_the_file(home, monkeypatch):
    write(home / "wellread.toml", 'jobs = 3\npreset = "multilingual"')
    assert load_settings().jobs == 3
    monkeypatch.setenv("WELLREAD_JOBS", "5")
    assert load_settings().jobs == 5
    assert load_settings(jobs=7).jobs == 7
    assert load_settings(jobs=7).preset == "multilingual"


def test_the_home_argument_beats_the_variable(home, tmp_path):
    assert load_settings().home == home
    assert load_settings(tmp_path / "other").home == tmp_path / "other"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_may_be_saved_by_notepad(home, encoding):
    write(home / "wellread.toml", "jobs = 3\r\n".encode(encoding))
    assert load_settings().jobs == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("job = 2", "Did you mean jobs"),
        ("jobs = 0", "jobs in .*wellread.toml is 0"),
        ("jobs = true", "whole number"),
        ('preset = "polish"', "english, multilingual"),
        ("preset = english", "line 1"),
        ('embedder = "/no/such/folder"', "a folder that exists"),
        ('collection = "../up"', "letters, digits"),
        ("timeout = nan", "seconds"),
        ("retries = -1", "0 to 99"),
        ("price = 3", "million tokens"),
        ("temperature = 7", "0 to 2"),
        ('reply_cache = "maybe"', "true or false"),
        ("fallback_models = [1]", "must be text"),
    ],
)
def test_a_wrong_setting_is_named(home, content, message):
    write(home / "wellread.toml", content)
    with pytest.raises(UsageError, match=message):
        load_settings()


def test_a_database_that_does_not_answer_is_named_without_its_password(monkeypatch, unanswered_url, home):
    monkeypatch.setenv("WELLREAD_DATABASE_URL", unanswered_url.replace("http://", "postgresql://user:secret@"))
    with pytest.raises(WellreadError, match="WELLREAD_DATABASE_URL") as refusal:
        Library()
    assert "secret" not in str(refusal.value) and not (home / "wellread.db").exists()


def test_lists_and_switches_may_come_from_variables(monkeypatch):
    variables = {"FALLBACK_MODELS": "ollama:a:8b, openai:b", "PRICE": "0.15,0.6", "REPLY_CACHE": "1", "RETRIES": "0"}
    for name, value in variables.items():
        monkeypatch.setenv(f"WELLREAD_{name}", value)
    settings = load_settings()
    assert settings.fallback_models == ("ollama:a:8b", "openai:b")
    assert (settings.price, settings.reply_cache, settings.retries) == ((0.15, 0.6), True, 0)


def test_secrets_are_not_shown():
    assert "hunter2" not in repr(load_settings(api_key="hunter2", base_url="http://me:hunter2@localhost"))


def test_a_model_of_another_provider_does_not_get_the_key_that_was_set_for_the_first(home, monkeypatch):
    write(home / "wellread.toml", 'model = "openai:one"\napi_key = "for-openai"\ntimeout = 7')
    monkeypatch.setenv("WELLREAD_BASE_URL", "http://127.0.0.1:1/v1")
    same, other = (load_settings(model=model) for model in ("openai:two", "anthropic:three"))
    assert (same.api_key, same.base_url) == ("for-openai", "http://127.0.0.1:1/v1")
    assert (other.api_key, other.base_url, other.timeout) == (None, None, 7)
    monkeypatch.setenv("WELLREAD_MODEL", "anthropic:three")
    assert (load_settings().api_key, load_settings().base_url) == (None, "http://127.0.0.1:1/v1")


@pytest.mark.parametrize("name", VARIABLES)
def test_each_setting_refuses_a_wrong_value_and_names_its_source(home, name):
    write(home / "wellread.toml", f"{name} = [[true]]")
    with pytest.raises(UsageError, match=rf"^{name} in .*wellread\.toml (is|must) .*\. [A-Z].*\.$"):
        load_settings()


def test_a_wrong_variable_is_named_and_a_secret_in_it_is_not_shown(monkeypatch):
    monkeypatch.setenv("WELLREAD_WEBHOOK_URL", "hunter2")
    with pytest.raises(UsageError, match=r"^WELLREAD_WEBHOOK_URL is not an address") as refusal:
        load_settings()
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_an_empty_variable_counts_as_unset(home, monkeypatch):
    write(home / "wellread.toml", "jobs = 3")
    monkeypatch.setenv("WELLREAD_JOBS", "")
    assert load_settings().jobs == 3


@pytest.mark.sqlite_only
def test_the_defaults_do_not_import_pydantic():
    program = "import sys, wellread.settings as s; s.load_settings(collection='a'); sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_reference_page_is_current():
    made = runpy.run_path(str(PROJECT / "scripts" / "settings_reference.py"))["page"]()
    kept = (PROJECT / "docs" / "reference" / "settings.md").read_text("utf-8")
    assert kept == made, "Run: python scripts/settings_reference.py > docs/reference/settings.md"
    assert [name for name in VARIABLES if f"| `{name}` |" not in kept] == []

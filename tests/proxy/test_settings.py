"""Where settings come from, and how a bad one is refused."""

import re
from pathlib import Path

import pytest

from ecoclaw.errors import EcoClawError
from ecoclaw.settings import Settings, load

FILE = Path("ecoclaw.toml")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    FILE.write_text("port = 1\nturnbatch = 1\nrecall_tokens = 1")
    monkeypatch.setenv("ECOCLAW_PORT", "2")
    monkeypatch.setenv("ECOCLAW_TURNBATCH", "2")
    settings = load({"port": "3", "turnbatch": None})
    assert (settings.port, settings.turnbatch, settings.recall_tokens) == (3, 2, 1)


def test_the_clients_base_url_is_never_the_upstream(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:8686/v1")
    assert load({}).upstream == "https://api.openai.com/v1"


def test_patterns_in_a_variable_are_separated_by_commas(monkeypatch):
    monkeypatch.setenv("ECOCLAW_PROTECT_FILES", "*.lock, PLAN.md")
    assert load({}).protect_files == ("*.lock", "PLAN.md")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(encoding):
    Path("other.toml").write_bytes('# café\r\nmode = "observe"\r\n'.encode(encoding))
    assert load({}, Path("other.toml")).mode == "observe"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("turnbach = 3", "turnbach in ecoclaw.toml.*did you mean turnbatch"),
        ("turnbatch = 0", "turnbatch in ecoclaw.toml"),
        ('mode = "fast"', "mode in ecoclaw.toml.*observe"),
        ('upstream = "localhost:8000"', "upstream in ecoclaw.toml.*http://localhost:8000/v1"),
        ('estimator = "llm"', "estimator_model"),
        ('eviction = "coupled"', "estimator 'llm'"),
        ('estimator_base_url = "localhost:8000"', "estimator_base_url in ecoclaw.toml.*whole URL"),
        ("max_store_mb = inf", "max_store_mb in ecoclaw.toml"),
        ("port = ", "ecoclaw.toml is not valid TOML"),
    ],
)
def test_a_bad_setting_in_the_file_is_refused_by_name(text, complaint):
    FILE.write_text(text)
    with pytest.raises(EcoClawError, match=complaint):
        load({})


@pytest.mark.parametrize("name", ["ECOCLAW_PORT", "ECOCLAW_CARDS", "ECOCLAW_NO_SUCH_THING"])
def test_a_bad_variable_is_refused_by_name(monkeypatch, name):
    monkeypatch.setenv(name, "banana")
    with pytest.raises(EcoClawError, match=name):
        load({})


def test_paths_start_at_home_as_in_a_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ECOCLAW_CONFIG", "~/other.toml")
    Path("other.toml").write_text('state_dir = "~/state"')
    assert load({}).state_dir == tmp_path / "state"
    assert load({"state_dir": "~no-such-user"}).state_dir == Path("~no-such-user")


@pytest.mark.parametrize(
    "name", ["upstream_api_key", "estimator_api_key", "access_token", "admin_token"]
)
def test_a_secret_read_from_a_file_loses_its_line_break(name):
    assert getattr(load({name: "sk-1\r\n"}), name).get_secret_value() == "sk-1"


def test_a_missing_file_is_refused_by_name():
    with pytest.raises(EcoClawError, match=r"absent\.toml"):
        load({}, Path("absent.toml"))


def test_a_refusal_does_not_repeat_a_secret():
    with pytest.raises(EcoClawError, match="--upstream") as refusal:
        load({"upstream": "http://me:hunter2@localhost:8000/v1"})
    assert "hunter2" not in str(refusal.value)


def test_paper_mode_has_the_published_settings_unless_told_otherwise():
    paper = Settings(mode="paper", estimator_model="openai/small")
    assert (paper.estimator, paper.turnbatch, paper.keep_completed_tasks) == ("llm", 3, 1)
    assert not paper.cache_aware
    assert Settings(mode="paper", estimator_model="openai/small", turnbatch=5).turnbatch == 5


def test_the_manual_describes_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    for name, field in Settings.model_fields.items():
        assert re.search(rf"\| `{name}` \|.*\| {re.escape(field.description)} \|", manual)

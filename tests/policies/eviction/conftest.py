import pytest

from ecoclaw_policies.eviction import working_set


@pytest.fixture
def no_files_in_work(monkeypatch):
    """They would stay whole, and have no entry in a record."""
    monkeypatch.setattr(working_set, "SHARE", 0)

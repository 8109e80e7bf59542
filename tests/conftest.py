import os

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def _no_settings_of_the_user(monkeypatch):
    for name in list(os.environ):
        if name.startswith("ECOCLAW_"):
            monkeypatch.delenv(name)

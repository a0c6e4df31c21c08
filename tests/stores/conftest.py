import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RECALLCHECK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "memories.db"

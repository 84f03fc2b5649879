import pytest

import grpc_steady
from grpc_steady._process import config_watch


@pytest.fixture(autouse=True)
def untouched_process(monkeypatch):
    monkeypatch.setattr(config_watch, "PERIOD", 0.02)
    monkeypatch.delenv("GRPC_STEADY", raising=False)
    monkeypatch.delenv("GRPC_STEADY_CONFIG", raising=False)
    yield
    monkeypatch.undo()
    grpc_steady.uninstall()


@pytest.fixture
def config(tmp_path, monkeypatch):
    """The process's config file. It starts empty."""
    path = tmp_path / "steady.toml"
    path.write_text("")
    monkeypatch.setenv("GRPC_STEADY_CONFIG", str(path))
    return path

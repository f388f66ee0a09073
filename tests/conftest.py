import pytest


@pytest.fixture(autouse=True)
def no_ambient_store(monkeypatch):
    monkeypatch.delenv("SUBGRANT_STORE", raising=False)

import shutil

import pytest
from playwright.sync_api import sync_playwright
from stores.conftest import command, database, server, shared_store  # noqa: F401

from subgrant import Gate

from .harness import (
    CLIENT_SECRET,
    POLICY,
    WEBHOOK_SECRET,
    Console,
    Receiver,
    free_port,
    identity_provider,
)


@pytest.fixture(autouse=True)
def secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("SUBGRANT_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("SUBGRANT_WEBHOOK_SECRET", WEBHOOK_SECRET)
    monkeypatch.setenv("SUBGRANT_OIDC_CLIENT_SECRET", CLIENT_SECRET)
    monkeypatch.delenv("SUBGRANT_WEBHOOK", raising=False)


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "store")


@pytest.fixture
def gate(folder):
    return Gate(POLICY, folder)


@pytest.fixture
def serve(folder):
    consoles = []

    def start(*args, store=folder):
        listen = [] if "--listen" in args else ["--listen", "127.0.0.1:0"]
        consoles.append(Console("--store", store, "serve", *listen, *args))
        return consoles[-1]

    yield start
    for console in consoles:
        console.stop()


@pytest.fixture(scope="session")
def oidc():
    """The options of a console whose people sign in at a real provider."""
    address = f"127.0.0.1:{free_port()}"
    with identity_provider(address) as issuer:
        yield [
            *("--listen", address, "--oidc-issuer", issuer, "--oidc-client-id", "console"),
            *("--viewer", "vic@acme.example", "--approver", "group:managers"),
            *("--operator", "Olu@acme.example"),
        ]


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.stop()


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def page(browser):
    """A phone's page, which may break no rule of the security policy and raise no error."""
    context = browser.new_context(viewport={"width": 390, "height": 800})
    page, complaints = context.new_page(), []
    page.on("console", lambda it: "Security Policy" in it.text and complaints.append(it.text))
    page.on("pageerror", complaints.append)
    yield page
    context.close()
    assert complaints == []

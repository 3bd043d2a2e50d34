"""A real browser on a real server. Every test also checks that the page broke no policy and called nobody else."""

import os
import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from chromium import NoBrowser, program
from playwright.sync_api import expect, sync_playwright

from reverie import Memory, server
from reverie.server._explorer import SignInLink
from reverie.testing import HashEmbedder

# Only so that a page that never settles fails its test.
PATIENCE_MILLISECONDS = 30_000


# Playwright keeps an event loop running in this thread, which other modules' tests must not find there.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        try:
            path = program(playwright)
        except NoBrowser as error:
            in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
            (pytest.fail if in_ci else pytest.skip)(f"The explorer was NOT tested: {error}; set REVERIE_TEST_CHROMIUM")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Call it with an address for a page in a browser profile of its own."""
    problems, contexts = [], []

    def visit(address, **options):
        origin = address.partition("#")[0].rstrip("/") + "/"
        contexts.append(context := browser.new_context(**options))
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        context.add_init_script("addEventListener('securitypolicyviolation', (e) => reportError(e.violatedDirective))")
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
        page = context.new_page()
        page.goto(address)
        return page

    visit.problems = problems
    yield visit
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def memory(tmp_path, clock):
    with Memory(tmp_path / "store.db", embedder=HashEmbedder(), reranker=False, clock=clock) as memory:
        yield memory


@contextmanager
def serving(memory, settings):
    listener, url = server.listen()
    running = uvicorn.Server(uvicorn.Config(server.create_app(memory, settings), log_config=None, ws="none"))
    thread = threading.Thread(target=running.run, args=[[listener]])
    thread.start()
    try:
        yield url
    finally:
        running.should_exit = True
        thread.join()


@pytest.fixture
def serve(memory):
    """Call it for the URL of a server on the test's store."""
    with ExitStack() as servers:
        yield lambda settings=None: servers.enter_context(serving(memory, settings))


@pytest.fixture
def explore(serve, visit):
    """Call it with a view's address, such as "inbox", for a page that is signed in there."""

    def explore(view, **options):
        link = SignInLink("admin")
        address = link.address(serve(link.settings()))
        return visit(address.replace("search?", view + ("&" if "?" in view else "?")), **options)

    return explore

"""Fixtures for the whole suite.

A test that reaches its store through `url`, `open_memory` or `memory` runs once on each entry of BACK_ENDS.
On "http", `url` is a SQLite file, and each handle from `open_memory` is the client of a server on that file.
"""

import gc
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack, contextmanager
from functools import partial
from uuid import uuid4

import psycopg
import pytest
from compiled_sql import shared_compiled_sql  # noqa: F401 (a fixture)
from llm_server import attended, provider  # noqa: F401 (fixtures)
from postgres_server import NoServer, Server

from reverie import Memory
from reverie.testing import Clock, HashEmbedder

# Only so that a hung child fails its test instead of the whole run.
PATIENCE_SECONDS = 300

CHILD_PRELUDE = """\
import sys
from reverie import *
from reverie.testing import Clock, HashEmbedder
"""


NO_POSTGRES = "PostgreSQL was NOT tested"


@pytest.fixture(scope="session")
def start_postgres():
    """Call it for a server that is stopped when the run ends. If there can be none, a test skips, or fails under CI."""
    reasons = []

    def start():
        if not reasons:
            try:
                return servers.enter_context(Server())
            except NoServer as error:
                reasons.append(f"{NO_POSTGRES}: {error}; set REVERIE_TEST_POSTGRES or REVERIE_TEST_POSTGRES_BIN")
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        return (pytest.fail if in_ci else pytest.skip)(reasons[0])

    with ExitStack() as servers:
        yield start


@pytest.fixture(scope="session")
def postgres_database(start_postgres):
    return os.environ.get("REVERIE_TEST_POSTGRES") or start_postgres().url


def pytest_terminal_summary(terminalreporter):
    reasons = [str(report.longrepr[-1]) for report in terminalreporter.stats.get("skipped", [])]
    if missed := [reason for reason in reasons if NO_POSTGRES in reason]:
        terminalreporter.write_sep("!", f"{NO_POSTGRES}: {len(missed)} tests were skipped", red=True, bold=True)
        terminalreporter.write_line(missed[0], red=True)


@contextmanager
def sqlite_store(request):
    yield str(request.getfixturevalue("tmp_path_factory").mktemp("store") / "store.db")


@contextmanager
def postgres_store(request):
    database, schema = request.getfixturevalue("postgres_database"), f"test_{uuid4().hex}"
    yield f"{database}{'&' if '?' in database else '?'}schema={schema}"
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


BACK_ENDS = {"sqlite": sqlite_store, "postgres": postgres_store, "http": sqlite_store}
#: The folders whose tests also run through a server.
OVER_HTTP = (
    "admin",
    "claims",
    "client",
    "graph",
    "ingest",
    "learning",
    "recall",
    "runs",
    "sessions",
    "transfer",
    "write",
)
SERVERS_OWN = ("embedder", "reranker", "llm", "llm_url", "llm_limit", "background", "clock")


def pytest_collection_modifyitems(items):
    """Run a test over HTTP only if its calls would meet the server, and then only its first case.

    Behind the server is SQLite, which gets every case anyway. Child processes open the store for themselves.
    """
    served = set()

    def is_wanted(item):
        if not hasattr(item, "callspec") or item.callspec.params.get("back_end") != "http":
            return True
        opens_store = item.get_closest_marker("opens_store") or "children" in item.fixturenames
        is_first = item.function not in served
        served.add(item.function)
        return is_first and "opener" in item.fixturenames and not opens_store and item.path.parent.name in OVER_HTTP

    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks every module that any test imports.


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    if request.param == "http" and (mark := request.node.get_closest_marker("local_only")):
        pytest.skip(f"not over HTTP: {mark.args[0]}")
    return request.param


@pytest.fixture(scope="session")
def listener():
    from http_server import Listener

    with Listener() as listener:
        yield listener


@contextmanager
def served(listener, url, **options):
    """A client with the store owner's key, of a server that was given the options that a client cannot have."""
    from reverie.server import Settings, create_app

    with Memory(url, **{name: options.pop(name) for name in SERVERS_OWN if name in options}) as store:
        key = uuid4().hex  # A stored key would add its user to the store, and so to every export.
        with (
            listener.serving(create_app(store, Settings(rate=0, authenticate={key: "admin"}.get))) as address,
            Memory(address, api_key=key, **options) as client,
        ):
            yield client


@pytest.fixture(autouse=True)
def away_from_the_real_store(request, monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith("REVERIE_") and not name.startswith("REVERIE_TEST_"):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("XDG_DATA_HOME", str(folder))
    if not request.node.get_closest_marker("without_judge"):
        monkeypatch.setenv("REVERIE_JUDGE", "on")  # It is off with `HashEmbedder` unless it is asked for.
    if request.path.parent.name != "claims" and not request.node.get_closest_marker("reads_chats"):
        # Thousands of messages are stored by tests of other things, and reading them would take minutes.
        monkeypatch.setattr("reverie._claims.upkeep.is_on", lambda *_: False)
    monkeypatch.setenv("REVERIE_URL", str(folder / "default.db"))


@pytest.fixture
def new_url(request, back_end):
    """Call it for the URL of another empty store."""
    with ExitStack() as stores:
        yield lambda: stores.enter_context(BACK_ENDS[back_end](request))


@pytest.fixture
def postgres_url(request):
    with postgres_store(request) as url:
        yield url


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture
def clock():
    return Clock("2030-06-01T12:00:00Z")


@pytest.fixture
def opener(request):
    """`Memory`, or over HTTP what stands in for it."""
    if "back_end" in request.fixturenames and request.getfixturevalue("back_end") == "http":
        return partial(served, request.getfixturevalue("listener"))
    return Memory


@pytest.fixture
def open_memory(url, clock, opener):
    """Call it with `Memory`'s keywords for another handle on the test's store. All are closed afterwards."""
    with ExitStack() as handles:
        yield lambda **options: handles.enter_context(
            opener(url, **{"embedder": HashEmbedder(), "clock": clock, **options})
        )


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def real_memory(open_memory):
    """A handle with the default model, for tests of meaning."""
    return open_memory(embedder="default")


class Children:
    """Python processes that start with Reverie's public names imported."""

    def __init__(self):
        self.started = []

    def start(self, code, *args, env=None):
        child = subprocess.Popen(
            [sys.executable, "-u", "-c", CHILD_PRELUDE + textwrap.dedent(code), *map(str, args)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env={**os.environ, "PYTHONUTF8": "1", **(env or {})},
        )
        self.started.append(child)
        return child

    def finish(self, child):
        """What the child printed, once it has ended well."""
        output, errors = child.communicate(timeout=PATIENCE_SECONDS)
        assert child.returncode == 0, errors
        return output.strip()

    def run(self, code, *args, env=None):
        return self.finish(self.start(code, *args, env=env))

    def race(self, count, code, *args):
        """Run copies of the code that all leave `together()` at one moment, and return what each printed after."""
        gate = "def together():\n    print('ready')\n    sys.stdin.readline()\n"
        racers = [self.start(gate + textwrap.dedent(code), *args, number) for number in range(count)]
        for racer in racers:
            assert racer.stdout.readline() == "ready\n", racer.stderr.read()
        for racer in racers:
            racer.stdin.write("\n")
            racer.stdin.flush()
        return [self.finish(racer) for racer in racers]


@pytest.fixture
def children():
    children = Children()
    yield children
    for child in children.started:
        with child:
            child.kill()

"""URLs, schemas, roles and the extension."""

import os
import shutil
import subprocess
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest
from postgres_server import AS_USER, private_folder

from reverie import InvalidInput, Memory, StoreError, StoreUnavailable
from reverie._store.postgres import vectors


@pytest.fixture
def database(own_server):
    """Call it with statements for the URL of a new database in which they have run."""

    def create(*statements, options=""):
        name = f"test_{uuid4().hex}"
        with psycopg.connect(own_server.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        url = own_server.url.replace("/postgres?", f"/{name}?")
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement.format(database=name))
        return url

    return create


def works(memory):
    memory.remember("The sky is blue.", scope="/Sky")
    return [match.text for match in memory.recall("sky", scope="/Sky", method="vectors")] == ["The sky is blue."]


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_each_usual_scheme_is_accepted(url, connect, scheme):
    assert works(connect(f"{scheme}://{url.partition('://')[2]}"))


def test_the_users_own_tables_and_search_path_are_left_alone(database, connect):
    url = database(
        "CREATE TABLE settings AS SELECT 1 AS mine; CREATE TABLE records AS SELECT 2 AS mine",
        'CREATE SCHEMA "Add ons"; CREATE EXTENSION vector SCHEMA "Add ons"',
        "ALTER DATABASE {database} SET search_path = public",
        "ALTER DATABASE {database} SET default_transaction_isolation = serializable",
    )
    assert works(connect(url))
    assert list(connect(f"{url}&schema=Other").list()) == []
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT * FROM settings, records").fetchall() == [(1, 2)]
        assert connection.execute("SELECT count(*) FROM reverie.records").fetchall() == [(1,)]
    with pytest.raises(StoreError, match="not a Reverie store"):
        connect(f"{url}&schema=public")


def test_scopes_do_not_depend_on_the_databases_collation(database, connect):
    memory = connect(database(options="TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-ka-shifted'"))
    memory.remember_many([{"text": scope, "scope": scope} for scope in ("/a", "/a/b", "/A/b", "/a-b", "/ab")])
    assert sorted(record.text for record in memory.list(scope="/a")) == ["/a", "/a/b"]


def test_a_database_that_cannot_hold_every_script_is_refused(database, connect):
    with pytest.raises(StoreError, match="UTF8"):
        connect(database(options="TEMPLATE template0 ENCODING 'LATIN1'"))


def test_a_plain_role_is_told_what_to_ask_for_and_needs_only_its_schema(database, connect):
    role = f"role_{uuid4().hex}"
    url = database(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA reverie AUTHORIZATION {role}")
    with pytest.raises(StoreError, match="CREATE EXTENSION vector"):
        connect(url.replace("postgres@", f"{role}@"))
    with psycopg.connect(url) as connection:
        connection.execute("CREATE EXTENSION vector")
    assert works(connect(url.replace("postgres@", f"{role}@")))


def test_a_missing_pgvector_says_how_to_install_it(database, connect):
    url = database("DROP SCHEMA public")
    assert works(connect(url))
    with psycopg.connect(url) as connection:
        connection.execute("DROP EXTENSION vector CASCADE")
    with pytest.raises(StoreError, match=r"install pgvector .* CREATE EXTENSION vector"):
        connect(url)


def test_a_dump_of_the_schema_restores_into_another_database(own_server, database, connect):
    source, target = database(), database("CREATE EXTENSION vector")
    saved = connect(source).remember("The sky is blue.")
    dump = subprocess.check_output([own_server.programs / "pg_dump", "--schema=reverie", source])
    subprocess.check_output([own_server.programs / "psql", "-X", "--set=ON_ERROR_STOP=1", target], input=dump)
    assert connect(target).recall("sky", method="vectors")[0].id == saved.id


def test_an_old_pgvector_says_how_to_update_it(memory, open_memory, monkeypatch):
    monkeypatch.setattr(vectors, "_OLDEST", (99, 0))
    with pytest.raises(StoreError, match="ALTER EXTENSION vector UPDATE"):
        open_memory()


def test_a_missing_driver_names_the_extra(children, url):
    code = """
        sys.modules["psycopg"] = None
        try:
            Memory(sys.argv[1])
        except MissingExtra as error:
            print(error)
    """
    assert "[postgres]" in children.run(code, url)


def test_a_password_is_never_shown(own_server, connect, tmp_path):
    secret = "hunter2"
    good = own_server.url.replace("postgres@", f"postgres:{secret}@")
    assert secret not in repr(connect(good)) + repr(connect(f"{own_server.url}&password={secret}"))
    for url, kind in [
        (good.replace("/postgres?", "/absent?"), StoreError),
        (f"postgresql://ana:{secret}@/db?host={tmp_path}", StoreUnavailable),
        (f"{good}&nonsense=1", InvalidInput),
        (f"{good}&schema=a.b", InvalidInput),
        (f"{good}&pool_size=0", InvalidInput),
        (f"{good}\0", InvalidInput),
        *((good.replace(secret, f"1{sign}{secret}"), InvalidInput) for sign in "@/%"),
    ]:
        with pytest.raises(kind) as caught:
            Memory(url)
        assert type(caught.value) is kind
        assert secret not in "".join(traceback.format_exception(caught.value))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_its_parents_connections_alone(children, url):
    code = """
        import os
        memory = Memory(sys.argv[1], embedder=HashEmbedder())
        memory.remember("Before the fork.")
        child = os.fork()
        for number in range(10):
            memory.remember(f"Note {number} of {os.getpid()}.", kind="message")
        if not child:
            memory.close()
            os._exit(0)
        print(os.waitpid(child, 0)[1], memory.stats().records)
    """
    assert children.run(code, url) == "0 21"


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="needs pgbouncer on the PATH")
def test_it_works_through_a_transaction_pooler_and_leaves_nothing_in_a_session(own_server, connect, monkeypatch):
    monkeypatch.setattr("reverie._store.postgres.vectors.EXACT_VECTORS", 20)
    folder = private_folder()
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={own_server.folder}\n[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
        "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    url = f"postgresql://postgres@/postgres?host={folder}&port=6432"
    with subprocess.Popen(["pgbouncer", "-q", "pgbouncer.ini"], cwd=folder, **AS_USER) as pooler:
        try:
            while not (folder / ".s.PGSQL.6432").exists():
                assert pooler.poll() is None
                time.sleep(0.02)
            memory = connect(f"{url}&schema=pooled")

            def use(number):
                saved = memory.remember(f"Parcel p{number} has arrived.", kind="message")
                return memory.recall(f"p{number}")[0].id == saved.id

            with ThreadPoolExecutor(4) as pool:
                assert all(pool.map(use, range(40)))
            memory.compact()
            assert use(40)
            with psycopg.connect(url, autocommit=True) as session:
                assert session.execute("SELECT FROM pg_indexes WHERE indexname ~ 'hnsw'").rowcount == 1
                for _ in range(2):
                    assert session.execute("SELECT name FROM pg_prepared_statements").fetchall() == []
                    assert "pooled" not in session.execute("SHOW search_path").fetchone()[0]
            assert memory.forget(dataset="main") == 41
            memory.close()
        finally:
            pooler.terminate()
            shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.without_judge
def test_the_planner_does_not_take_a_new_dataset_to_be_empty(memory, sql):
    memory.remember_many(f"Note {number}" for number in range(1_000))
    memory.compact()
    [([explained],)] = sql("EXPLAIN (FORMAT JSON) SELECT * FROM records WHERE dataset_id = 2")
    assert explained["Plan"]["Plan Rows"] > 1

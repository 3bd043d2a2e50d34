"""A handle that is open at a fork. Every write that either process was told had succeeded is kept."""

import os
import textwrap

import pytest

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.opens_store,
    pytest.mark.without_judge,
]

PRELUDE = """
import multiprocessing, os, signal, threading, time, traceback, warnings
warnings.simplefilter("ignore", DeprecationWarning)

def opened(**options):
    return Memory(sys.argv[1], embedder=HashEmbedder(), **options)

def write(memory, name, count=3):
    for number in range(count):
        text = f"{name}-{number}"
        memory.remember(text, kind="message")
        os.write(1, f"{text}\\n".encode())

def forked(work):
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

def join(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def die():
    os.kill(os.getpid(), signal.SIGKILL)

Event = multiprocessing.Event
"""


@pytest.fixture
def play(children, url, open_memory):
    """Run a script, check that the store has all that it acknowledged, and return that."""

    def play(code):
        child = children.start(PRELUDE + textwrap.dedent(code), url)
        output, errors = child.communicate(timeout=300)  # It returns once the script's orphans have ended too.
        assert (child.returncode, errors) == (0, "")
        memory = open_memory()
        assert set(output.split()) <= {record.text for record in memory.list()}
        assert memory.doctor().ok
        return output.split()

    return play


def test_either_process_may_close_or_be_killed_while_the_other_writes(play):
    code = """
        def scenario(name, leaver, ending, own_handle):
            memory = opened()
            write(memory, f"{name}-before", 1)
            started, left = Event(), Event()

            def stay():
                handle = opened() if own_handle else memory
                write(handle, f"{name}-early", 1)
                started.set()
                left.wait()
                write(handle, f"{name}-late")
                die() if ending == "kill" else handle.close()

            def leave():
                started.wait()
                write(memory, f"{name}-last", 1)
                memory.close() if ending == "close" else None
                left.set()
                die() if ending == "kill" else None

            in_child, in_parent = (leave, stay) if leaver == "child" else (stay, leave)
            child = forked(in_child)
            in_parent()
            assert join(child) == 0

        for leaver in "parent", "child":
            for ending in "close", "kill":
                for own in False, True:
                    ended, running = os.pipe()
                    process = forked(lambda: scenario(f"{leaver}-{ending}-{own}", leaver, ending, own))
                    os.close(running)
                    os.read(ended, 1)
                    assert join(process) == (0 if ending == "close" else -signal.SIGKILL)
    """
    assert len(play(code)) == 8 * 6


def test_a_pool_can_be_forked_while_other_threads_are_busy(play):
    code = """
        memory, stop = opened(), threading.Event()

        def keep_busy(name):
            for turn in range(10_000):
                write(memory, f"{name}{turn}", 1)
                memory.recall(name)
                if stop.is_set():
                    return

        def task(number):
            write(memory, f"task{number}")
            return bool(memory.recall(f"task{number}"))

        threads = [threading.Thread(target=keep_busy, args=[name]) for name in ("left", "right")]
        for thread in threads:
            thread.start()
        time.sleep(0.05)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            stop.set()
            for thread in threads:
                thread.join()
            memory.close()
            assert all(pool.map(task, range(6)))
    """
    assert sum(text.startswith("task") for text in play(code)) == 18


def test_a_parent_that_is_killed_in_a_transaction_leaves_no_lock_with_its_child(play):
    code = """
        from reverie._store.insert import Appender

        def parent():
            memory, locked = opened(), Event()
            write(memory, "parent", 1)

            def child():
                locked.wait()
                write(memory, "child")

            forked(child)
            Appender.close = lambda _: (locked.set(), die())
            write(memory, "never")

        assert join(forked(parent)) == -signal.SIGKILL
    """
    assert play(code) == ["parent-0", "child-0", "child-1", "child-2"]


def test_a_child_inherits_no_lock_from_a_request_in_another_thread(children, tmp_path):
    code = """
        class Guarded(HashEmbedder):
            def embed(self, texts, *, query=False):
                with lock:
                    inside.set()
                    time.sleep(0.1)
                    return super().embed(texts, query=query)

        lock, inside = threading.Lock(), threading.Event()
        memory = Memory(sys.argv[1], embedder=Guarded())
        threading.Thread(target=write, args=[memory, "thread", 1]).start()
        inside.wait()
        assert join(forked(lambda: (signal.alarm(60), write(memory, "child", 1)))) == 0
    """
    output = children.run(PRELUDE + textwrap.dedent(code), tmp_path / "store.db")
    assert sorted(output.split()) == ["child-0", "thread-0"]


def test_a_temporary_store_lasts_until_its_last_process_closes_it(children, tmp_path):
    code = """
        memory, closed = Memory(":memory:", embedder="hash"), Event()
        write(memory, "parent", 1)
        assert join(forked(memory.close)) == 0

        def outlast():
            closed.wait()
            write(memory, "child", 1)
            print(memory.stats().records)
            memory.close()

        child = forked(outlast)
        write(memory, "again", 1)
        memory.close()
        closed.set()
        assert join(child) == 0
    """
    output = children.run(PRELUDE + textwrap.dedent(code), env={"TMPDIR": str(tmp_path)})
    assert output.split() == ["parent-0", "again-0", "child-0", "3"]
    assert list(tmp_path.iterdir()) == []


def test_a_child_of_a_transaction_that_never_ends_refuses_the_file(children, tmp_path):
    code = """
        from datetime import UTC, datetime
        from reverie._types import forks

        forks.postponed.seconds = forks.requests.seconds = 0.05
        inside, release = threading.Event(), threading.Event()

        def clock():
            if threading.current_thread().name == "stuck":
                inside.set()
                release.wait()
            return datetime.now(UTC)

        def child():
            try:
                opened()
            except StoreError as error:
                print(error)

        memory = opened(clock=clock)
        threading.Thread(target=write, args=[memory, "stuck", 1], name="stuck").start()
        inside.wait()
        assert join(forked(child)) == 0
        release.set()
    """
    output = children.run(PRELUDE + textwrap.dedent(code), tmp_path / "store.db")
    assert "forked in the middle of a transaction" in output
    assert output.endswith("stuck-0")

"""A throwaway PostgreSQL server with pgvector, which listens only on a socket in a private folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_cache_path

#: The server refuses to run as root.
AS_USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.name == "posix" and os.geteuid() == 0 else {}


class NoServer(Exception):
    pass


def _has_pgvector(folder):
    if not (folder / "initdb").exists() or not (folder / "pg_config").exists():
        return False
    shared = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, text=True, check=True).stdout
    return Path(shared.strip(), "extension", "vector.control").exists()


def programs():
    """The folder with the server's programs: REVERIE_TEST_POSTGRES_BIN, the PATH's, or a copy from conda-forge."""
    if chosen := os.environ.get("REVERIE_TEST_POSTGRES_BIN"):
        return Path(chosen)
    if (found := shutil.which("initdb")) and _has_pgvector(Path(found).resolve().parent):
        return Path(found).resolve().parent
    # Root's own cache is closed to the user that the server runs as.
    prefix = Path("/var/cache/reverie-tests" if AS_USER else user_cache_path("reverie-tests")) / "postgres"
    if not (prefix / "complete").exists():
        _install(prefix)
    return prefix / "bin"


def _install(prefix):
    if not shutil.which("micromamba"):
        raise NoServer("there is no PostgreSQL with pgvector on the PATH, and no micromamba to install it with")
    import fcntl

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "postgresql", "pgvector>=0.8"]
        done = subprocess.run(command, capture_output=True, text=True, umask=0o022)
        if done.returncode:
            raise NoServer(f"micromamba could not install PostgreSQL: {done.stderr.strip()[-500:]}")
        (prefix / "complete").touch()


def private_folder():
    folder = Path(tempfile.mkdtemp(prefix="reverie-pg-"))
    if AS_USER:
        shutil.chown(folder, AS_USER["user"])
    return folder


class Server:
    def __init__(self):
        self.programs = programs()
        self.folder = private_folder()
        self.url = f"postgresql://postgres@/postgres?host={quote(str(self.folder))}&port=5432"

    def __enter__(self):
        # It cleans up when its input ends, which also happens if the tests are killed.
        script = 'read _; "$0" -D "$1/data" -m immediate -s stop; rm -rf "$1"'
        command = ["sh", "-c", script, self.programs / "pg_ctl", self.folder]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._janitor = subprocess.Popen(
            command, cwd="/", stdin=subprocess.PIPE, start_new_session=True, **quiet, **AS_USER
        )
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\nport = 5432\n")
            settings.write("fsync = off\nmax_connections = 200\n")
        self.start()
        return self

    def __exit__(self, *_):
        self._janitor.communicate(b"\n")

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "start")

    def stop(self):
        """As in a crash: no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def _run(self, program, *args):
        command = [self.programs / program, *args]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **AS_USER)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")

"""Finding a Chromium for the browser tests, or installing one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


class NoBrowser(Exception):
    pass


def program(playwright):
    """REVERIE_TEST_CHROMIUM, the PATH's or Playwright's. Failing those, Debian's if this is root, else Playwright's."""
    if found := _installed(playwright):
        return found
    with FileLock(user_cache_path("reverie-tests", ensure_exists=True) / "chromium.lock"):
        problems = []
        for commands in _installers():
            if not _installed(playwright):
                problems += filter(None, map(_failure, commands))
    if found := _installed(playwright):
        return found
    raise NoBrowser(f"there is no Chromium, and none could be installed: {'; '.join(problems)}")


def _installed(playwright):
    names = "chromium", "google-chrome", playwright.chromium.executable_path
    return os.environ.get("REVERIE_TEST_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def _installers():
    if Path("/etc/debian_version").exists() and os.geteuid() == 0:
        apt = ["apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300"]
        yield [[*apt, "update"], [*apt, "install", "--no-install-recommends", "chromium"]]
    yield [[sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]]


def _failure(command):
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    )
    return done.returncode and (done.stderr or done.stdout).strip()[-300:]

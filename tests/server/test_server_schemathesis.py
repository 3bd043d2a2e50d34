"""Requests that are generated from the OpenAPI document, both fitting and not, never give a 5xx."""

import os
import subprocess
import sys
from pathlib import Path

from http_server import Listener

from reverie.server import Settings, create_app

EXAMPLES = 3 * int(os.environ.get("REVERIE_TEST_EFFORT", "1"))
SEED = os.environ.get("REVERIE_TEST_SEED", "0")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_a_seeded_run_finds_no_server_error(sqlite_store, tmp_path):
    sqlite_store.remember("The kiln fires at noon.")
    key = sqlite_store.access.keys.create("admin")
    with Listener() as listener, listener.serving(create_app(sqlite_store, Settings.of(rate=0))) as url:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", "--url", url]
        command += ["--header", f"Authorization: Bearer {key}", "--checks", CHECKS, "--seed", SEED, "--no-color"]
        command += ["--max-examples", str(EXAMPLES), "--phases", "fuzzing"]
        command += ["--generation-database", "none", "--suppress-health-check", "all", "--request-timeout", "120"]
        environment = {**os.environ, "NO_PROXY": "127.0.0.1"}
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    print(run.stdout)
    assert run.returncode == 0, run.stderr

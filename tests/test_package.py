"""What users install and import."""

import json
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

import reverie

ROOT = Path(__file__).parent.parent
MAX_PACKAGES = 50
MAX_BYTES = 300_000_000


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_error_has_one_root_and_a_code_of_its_own():
    exports = [getattr(reverie, name) for name in reverie.__all__]
    errors = [one for one in exports if isinstance(one, type) and issubclass(one, Exception)]
    errors.remove(reverie.ReverieWarning)
    assert all(issubclass(error, reverie.ReverieError) for error in errors)
    assert len({error.code for error in errors}) == len(errors)


IMPORT = """
import json, logging, os, sys, threading

touched = []

def watch(event, args):
    if event == "open":
        of_a_module = str(args[0]).startswith((sys.prefix, sys.base_prefix)) or str(args[0]).endswith((".py", ".pyc"))
        if not of_a_module or args[2] & (os.O_WRONLY | os.O_RDWR):
            touched.append(str(args[0]))
    elif event in ("os.mkdir", "sqlite3.connect", "socket.connect", "subprocess.Popen"):
        touched.append(event)

sys.addaudithook(watch)
import reverie
heavy = {"alembic", "huggingface_hub", "numpy", "onnx", "onnxruntime", "sqlalchemy", "tokenizers"}
heavy |= {"anthropic", "openai"}
print(json.dumps([touched, sorted(heavy & set(sys.modules)), len(logging.root.handlers), threading.active_count()]))
"""


def test_importing_loads_no_model_and_touches_no_file(tmp_path):
    assert json.loads(run(sys.executable, "-B", "-c", IMPORT, cwd=tmp_path)) == [[], [], 0, 1]


def test_the_constraints_are_pins_and_name_no_address():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if "==" not in line or "://" in line] == []


def test_the_wheel_is_small_and_works_outside_the_checkout(tmp_path):
    uv, environment = find_uv_bin(), tmp_path / "environment"
    python, command = environment / "bin" / "python", environment / "bin" / "reverie"
    # This builds the wheel from the source archive, so a file that is missing from either is noticed.
    run(uv, "build", ROOT, "--python", sys.executable, "--out-dir", tmp_path, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    run(uv, "venv", "--python", sys.executable, environment, cwd=tmp_path)
    run(uv, "pip", "install", "--python", python, "--constraints", "constraints.txt", wheel, cwd=ROOT)

    [site] = environment.glob("lib/*/site-packages")
    packages = len(list(site.glob("*.dist-info")))
    size = sum(file.stat().st_size for file in site.rglob("*") if file.is_file() and file.suffix != ".pyc")
    print(f"The base install has {packages} packages and {size / 1e6:.0f} MB.")
    assert packages <= MAX_PACKAGES
    assert size <= MAX_BYTES
    assert (site / "reverie" / "py.typed").exists()

    write = "import reverie; reverie.Memory().remember('The puppy chewed a slipper.'); print(reverie.__file__)"
    assert Path(run(python, "-c", write, cwd=tmp_path).strip()).is_relative_to(site)
    assert "The puppy chewed a slipper." in run(command, "recall", "dog", "--json", cwd=tmp_path)

    run(command, "remember", "The toll is 4 euros.", cwd=tmp_path)
    assert "replaced" in run(command, "remember", "The toll is now 5 euros.", "--json", cwd=tmp_path)

"""A virtual environment for each system, and running a task in it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rivals.systems import DIMENSIONS, LLM

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
#: Each system, with the package whose version is its own.
PACKAGES = {
    "reverie": "reverie",
    "cognee": "cognee",
    "mem0": "mem0ai",
    "crewai": "crewai",
    "langgraph": "langgraph-checkpoint-sqlite",
}
SPACY_MODEL = "spacy-model-en_core_web_sm=3.8.0"

_NO_NETWORK = {
    "TELEMETRY_DISABLED": "1",
    "MEM0_TELEMETRY": "False",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "GLINER_AUTO_INSTALL": "false",
    "HF_HUB_OFFLINE": "1",
}
_COUNT = "import json, sys, tiktoken; print(len(tiktoken.get_encoding('cl100k_base').encode(json.load(sys.stdin))))"


@dataclass(frozen=True)
class Environments:
    work: Path

    def program(self, system: str, name: str = "python") -> Path:
        return self.work / "envs" / base(system) / "bin" / name

    def install(self, system: str, python: str) -> dict:
        """Every system gets the same Python and compiled bytecode. Reverie runs from the working tree."""
        folder = self.work / "envs" / system
        wanted = ["--requirements", HERE / "pins" / f"{system}.txt"]
        if system == "reverie":
            wanted = ["--constraints", ROOT / "constraints.txt", "--editable", f"{ROOT}[openai]"]
        _uv("venv", "--allow-existing", "--python", python, folder)
        _uv("pip", "install", "--compile-bytecode", "--python", folder, *wanted)
        if system == "mem0":
            self._install_spacy_model()
        listed = json.loads(_uv("pip", "list", "--format", "json", "--python", folder))
        versions = {package["name"]: package["version"] for package in listed}
        return {"version": versions[PACKAGES[system]], "packages": len(versions), "bytes": size(folder)}

    def _install_spacy_model(self) -> None:
        target = self.work / "spacy"
        if (target / "en_core_web_sm").is_dir():
            return
        if not shutil.which("micromamba"):
            sys.exit(f"mem0 needs spaCy's en_core_web_sm. Install micromamba, or unpack the model's wheel in {target}.")
        options = ["--quiet", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix", target]
        subprocess.run(["micromamba", "create", *options, SPACY_MODEL], check=True)

    def variables(self, port: int) -> dict[str, str]:
        """Nothing else is inherited, so that no real key or address reaches a system."""
        url = f"http://127.0.0.1:{port}/v1"
        inherited = ("PATH", "HOME", "XDG_CACHE_HOME", "REVERIE_MODEL_CACHE")
        return {
            **{name: os.environ[name] for name in inherited if name in os.environ},
            **_NO_NETWORK,
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(self.work / "spacy")]),
            "STAND_IN_PORT": str(port),
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": url,
            "MEM0_DIR": str(self.work / "mem0"),
            # The rest are cognee's.
            "TIKTOKEN_CACHE_DIR": str(next(self.work.glob("envs/cognee/lib/*/*/litellm/*/tokenizers"))),
            "COGNEE_LOGS_DIR": str(self.work / "logs" / "cognee"),
            "LOG_LEVEL": "ERROR",
            "CACHING": "false",
            "ENABLE_BACKEND_ACCESS_CONTROL": "false",
            "COGNEE_SKIP_CONNECTION_TEST": "true",
            "LLM_API_KEY": "unused",
            "LLM_MODEL": f"openai/{LLM}",
            "LLM_ENDPOINT": url,
            "EMBEDDING_PROVIDER": "openai_compatible",
            "EMBEDDING_MODEL": "text-embedding-3-small",
            "EMBEDDING_ENDPOINT": url,
            "EMBEDDING_API_KEY": "unused",
            "EMBEDDING_DIMENSIONS": str(DIMENSIONS),
            "EMBEDDING_BATCH_SIZE": "1000",
            "EMBEDDING_ENCODING_FORMAT": "base64",
        }

    def run(self, system: str, task: str, job: dict, *, name: str, port: int, seconds: float) -> dict:
        """What the worker had found when it ended, or when it was stopped for taking more than `seconds`."""
        given, result, log = (self.work / "logs" / f"{name}.{suffix}" for suffix in ("in.json", "out.json", "log"))
        log.parent.mkdir(exist_ok=True)
        given.write_text(json.dumps(job))
        result.write_text("{}")
        command = [self.program(system), "-m", "benchmarks.rivals.worker", system, task, given, result]
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            worker = subprocess.Popen(command, env=self.variables(port), cwd=self.work, process_group=0, **streams)
            try:
                if worker.wait(seconds):
                    raise RuntimeError(f"{name} failed. See {log}.")
            except subprocess.TimeoutExpired:
                print(f"{name} was stopped after {seconds} s.", file=sys.stderr)
            finally:
                if worker.poll() is None:
                    os.killpg(worker.pid, signal.SIGKILL)
                    worker.wait()
        return json.loads(result.read_text())

    def tokens(self, prompts: list[str]) -> int:
        """By OpenAI's cl100k_base, which cognee's environment has."""
        command, text = [self.program("cognee"), "-c", _COUNT], json.dumps("".join(prompts))
        return int(subprocess.check_output(command, input=text, text=True, env=self.variables(0)))


def base(system: str) -> str:
    """The system whose environment and stores a variant, such as `reverie_llm`, uses."""
    return system.partition("_")[0]


def size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def _uv(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], text=True)

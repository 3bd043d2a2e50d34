"""`python -m reverie.compat.cognee SCRIPT [ARGS]` runs a script in which `import cognee` gives this package."""

import runpy
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from reverie import MissingExtra
from reverie.compat import cognee
from reverie.compat.cognee import exceptions
from reverie.compat.cognee._connection import load_env

_USAGE = "usage: python -m reverie.compat.cognee SCRIPT [ARGS]\n"

#: The cognee modules that scripts import, and the names that each one provides.
_MODULES = {
    "cognee": cognee.__all__,
    "cognee.api.v1.search": ["SearchType", "search"],
    "cognee.exceptions": ["CogneeApiError", "CogneeValidationError"],
    "cognee.infrastructure.databases.exceptions": ["DatabaseNotCreatedError"],
    "cognee.infrastructure.llm.LLMGateway": ["LLMGateway"],
    "cognee.infrastructure.llm": ["LLMGateway"],
    "cognee.modules.agent_memory": ["agent_memory", "get_current_agent_memory_context"],
    "cognee.modules.engine.operations.setup": ["setup"],
    "cognee.modules.search.types": ["SearchType"],
    "cognee.modules.users.methods": ["get_default_user"],
    "cognee.modules.users.models": ["User"],
}


class _Module(ModuleType):
    def __getattr__(self, name: str) -> object:
        raise AttributeError(f"{self.__name__}.{name} is not supported by Reverie; docs/cognee.md lists what is")


def _install_module(name: str) -> ModuleType:
    """Return the stand-in for the cognee module `name`, and add it and its parents to `sys.modules` if need be."""
    if not isinstance(sys.modules.get(name), _Module):
        module = sys.modules[name] = _Module(name)
        module.__path__ = []  # So that no other submodule is found, even if the real cognee is installed.
        module.__spec__ = ModuleSpec(name, None, is_package=True)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(_install_module(parent), child, module)
    return sys.modules[name]


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        sys.stdout.write(_USAGE)
        return 0
    if not arguments or not Path(arguments[0]).is_file():
        sys.stderr.write((f"there is no script {arguments[0]!r}\n" if arguments else "") + _USAGE)
        return 2
    folder = Path(arguments[0]).resolve().parent
    try:
        load_env(Path.cwd(), folder)
    except MissingExtra as error:
        sys.stderr.write(f"{error}\n")
        return 1
    for path, names in _MODULES.items():
        for name in names:
            setattr(_install_module(path), name, getattr(cognee if name in cognee.__all__ else exceptions, name))
    sys.argv = arguments
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(folder)]  # In place of the current folder, which `-m` adds.
    runpy.run_path(arguments[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Finding Reverie's own classes by a stored name.

Journals and checkpoints name a class by its module, which is private and differs between releases.
"""

import importlib
import sys

#: The packages that have result classes, innermost first. Two of them may each have a class of the same name.
_PACKAGES = ("reverie.compat.cognee", "reverie.tools", "reverie")


def find_own_class(module: str, name: str) -> type | None:
    """Return the Reverie class stored as `module` and `name`, even if it has moved. Return None if there is none."""
    package = next((package for package in _PACKAGES if module.startswith(f"{package}.")), None)
    if package is None:
        return None
    if found := _own_class_in(module, name):
        return found
    importlib.import_module(package)
    inside = [other for other in list(sys.modules) if other.startswith(f"{package}.")]
    # Public modules come first, since a private class may have the same name as a public one.
    for candidate in package, *sorted(inside, key=lambda other: ("._" in other, other)):
        if found := _own_class_in(candidate, name):
            return found
    return None


def _own_class_in(module: str, name: str) -> type | None:
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) and found.__module__.startswith("reverie.") else None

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
    importlib.import_module(package)
    inside = [other for other in list(sys.modules) if other.startswith(f"{package}.")]
    # Public modules come first, since a private class may have the same name as a public one.
    for candidate in module, package, *sorted(inside, key=lambda other: ("._" in other, other)):
        found = getattr(sys.modules.get(candidate), "__dict__", {}).get(name)
        if isinstance(found, type) and found.__module__.startswith("reverie."):
            return found
    return None

"""Memory as tools for a model to call. docs/tools.md describes them."""

from reverie.tools.toolbox import AsyncToolbox, Reply, Tool, Toolbox

__all__ = ["AsyncToolbox", "Reply", "Tool", "Toolbox"]

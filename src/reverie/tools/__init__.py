"""Memory as tools for a model to call. docs/tools.md describes them."""

from reverie.tools._toolbox import AsyncToolbox, Tool, Toolbox, ToolReply

__all__ = ["AsyncToolbox", "Tool", "ToolReply", "Toolbox"]

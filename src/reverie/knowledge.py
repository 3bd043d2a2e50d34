"""`memory.graph`: entities, and how they are related."""

from reverie.graph_editing import AsyncGraphEditing, GraphEditing


class Graph(GraphEditing):
    """Entities and relations, as far as one handle may read their evidence."""


class AsyncGraph(AsyncGraphEditing):
    """`Graph`'s methods, awaited."""

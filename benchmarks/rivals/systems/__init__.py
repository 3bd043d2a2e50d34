"""One module for each system. Each is imported only in that system's own environment.

A module has a class `System(folder)` with:

- `load(notes)`: store the notes, each whole, by the fastest route that leaves them searchable in every way
- `write(text)`: the default write of one fact
- `searches`: by name, functions from a question to the ten best texts; the first is the one that is timed
- `close()`: finish any work in the background
"""

TOP = 10
DIMENSIONS = 384
#: A name that every system's client knows, so that each uses its usual protocol.
LLM = "gpt-4o-mini"

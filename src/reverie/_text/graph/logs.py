"""Episodes and traces, whose lines begin with a label and go on with a capital that shows no name."""

import re

from reverie._text.graph.tagger import is_code, tagged
from reverie._text.graph.verbs import is_finite

_LABELLED = re.compile(r"^(Goal|Succeeded|Failed|Steps|About|Returned|Raised): (.*)", re.MULTILINE)


def unlabelled(text: str) -> str:
    """Each line as a sentence of its own. The list of tools says how something was done, and not to what."""
    return _LABELLED.sub(lambda line: {"Steps": "", "Goal": _past_verb(line[2])}.get(line[1], line[2]), text)


def _past_verb(goal: str) -> str:
    """A goal such as "Invoice Acme" is an order, unless its first words are a subject, as in "Ana Lima needs help"."""
    line = tagged(goal)
    end = len(line.tags) - len(line.tags.lstrip("N"))
    is_order = end > 1 and not is_code(line.word(0)) and line.tag(end) != "s" and not is_finite(line.word(end))
    return f"to {goal[line.spans[1][0] :]}" if is_order else goal

"""How a newer fact bears on an older one, judged from their grammar. docs/consolidation.md has the rules."""

from reverie._text.judge.statements import announces_change
from reverie._text.judge.verdicts import Verdict, could_replace, judge

__all__ = ["Verdict", "announces_change", "could_replace", "judge"]

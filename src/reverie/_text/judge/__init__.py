"""How a newer fact bears on an older one, judged from their grammar. docs/consolidation.md has the rules."""

from reverie._text.judge.verdicts import Verdict, announces_change, could_replace, judge

__all__ = ["Verdict", "announces_change", "could_replace", "judge"]

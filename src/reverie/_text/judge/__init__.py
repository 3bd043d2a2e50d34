"""Judges by grammar rules whether a newer fact repeats, replaces or conflicts with an older one.

docs/consolidation.md describes the rules.
"""

from reverie._text.judge.statements import announces_change
from reverie._text.judge.verdicts import Verdict, could_replace, judge

__all__ = ["Verdict", "announces_change", "could_replace", "judge"]

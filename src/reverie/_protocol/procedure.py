"""A way of doing something that has worked before."""

from dataclasses import dataclass, field


def following(id: str) -> str:
    """The category of the episodes that followed a procedure."""
    return f"followed:{id}"


@dataclass(frozen=True, slots=True)
class ProcedureStep:
    """A call. Each of `args` is a slot such as "{order_id}", and steps that share a slot use the same value."""

    tool: str
    args: dict[str, str]
    #: Only some of the runs needed it.
    optional: bool = False
    #: It was often done several times, with other values.
    repeats: bool = False
    #: The slots of later steps whose values are in its result.
    finds: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        call = f"{self.tool}({', '.join(f'{name}={slot}' for name, slot in self.args.items())})"
        call += f" to find {', '.join(self.finds)}" if self.finds else ""
        notes = [note for note, holds in (("if needed", self.optional), ("repeat as needed", self.repeats)) if holds]
        return f"{call}, {' and '.join(notes)}" if notes else call


@dataclass(frozen=True, slots=True, kw_only=True)
class Procedure:
    """A suggestion, learned from episodes. `str()` gives it as text for a prompt."""

    id: str
    name: str
    #: An LLM's, if there was one.
    description: str | None = None
    version: int
    steps: list[ProcedureStep]
    #: What must be known before it starts.
    prerequisites: list[str] = field(default_factory=list)
    #: What went wrong in similar episodes.
    pitfalls: list[str] = field(default_factory=list)
    #: The ids of the episodes that it was learned from.
    episodes: list[str] = field(default_factory=list)
    #: The episodes that took its steps, or said that they followed it, and succeeded.
    successes: int
    #: Those that failed.
    failures: int = 0
    #: A part that several procedures share, and not a whole task.
    subroutine: bool = False
    retired: bool = False
    #: How well it fits the goal that was asked about, from 0 to 1.
    score: float = 0.0

    @property
    def tools(self) -> list[str]:
        """The tools that it cannot do without."""
        return list(dict.fromkeys(step.tool for step in self.steps if not step.optional))

    def __str__(self) -> str:
        sort = "sub-routine" if self.subroutine else "procedure"
        record = f"version {self.version}; succeeded {self.successes}, failed {self.failures}"
        lines = [f"{'Retired' if self.retired else 'Suggested'} {sort}: {self.name} ({record})"]
        lines += [self.description] if self.description else []
        lines += [f"Needs: {', '.join(self.prerequisites)}"] if self.prerequisites else []
        lines += [f"{number}. {step}" for number, step in enumerate(self.steps, 1)]
        lines += [f"Watch out: {pitfall}" for pitfall in self.pitfalls]
        return "\n".join(" ".join(line.split()) for line in lines)

"""CrewAI as it comes, where each recall also writes when its results were last used."""

from benchmarks.rivals.systems import crewai


class System(crewai.System):
    read_only = False

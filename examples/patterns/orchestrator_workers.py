"""Orchestrator and workers: each part of a plan is a child run. A later plan leaves out what is already known."""

from reverie import Memory

SURVEY = {
    "roof": "The roof needs twelve new tiles.",
    "wiring": "The wiring is sound.",
    "cellar": "The cellar is damp.",
}


def inspect(part):
    print("  a worker inspects the", part)
    return SURVEY[part]


def orchestrate(memory, id, goal, parts):
    def plan():
        known = {fact.key for fact in memory.list(kinds=["fact"])}
        return [part for part in parts if part not in known]

    print(goal)
    with memory.run(id, goal=goal) as run:
        for part in run.step("plan", plan):  # A step, so that a resume keeps to the same plan.
            with run.child(part, f"Inspect the {part}", max_steps=3) as worker:
                worker.observe(worker.step("inspect", inspect, part), verified=True, key=part)
                worker.finish()
        report = " ".join(memory.get(key=part).text for part in parts)
        run.finish(report)
    print("  report:", report)


with Memory(":memory:") as memory:
    orchestrate(memory, "repairs", "Estimate the repairs", ["roof", "wiring"])
    orchestrate(memory, "insurance", "Fill in the insurance form", ["roof", "cellar"])

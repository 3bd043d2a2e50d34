"""A coding agent that remembers why the code is as it is.

Guesses stay in the run's session. Only a tested fix becomes a decision, tied to its file and its evidence.
"""

from reverie import Memory


def run_tests(patch):
    return "sleep" not in patch


def work(memory, task, goal, file, patches):
    print(goal)
    with memory.run(task, goal=goal, scope=f"/{file}") as run:
        earlier = [match for match in run.briefing.facts if match.kind == "decision"]
        for rule in run.briefing.pinned:
            print("  rule:", rule.text)
        for decision in earlier:
            print("  decided before:", decision.metadata["choice"])
            print("  because:", memory.get(decision.metadata["evidence"][0]).text)

        for patch in patches:  # A real agent's model would write these, given run.briefing.context().
            run.observe(f"Perhaps: {patch}")
            if run.step("run_tests", run_tests, patch):
                proof = run.observe(f"The tests of {file} pass with this change: {patch}", verified=True, source=file)
                run.decide(patch, goal, evidence=[proof], replaces=earlier)
                run.finish(patch)
                return
            print("  failed its tests:", patch)
        run.finish("No patch passed.", success=False)


def main(memory):
    memory.remember("Every change needs a passing test.", scope="/", pinned=True)
    file = "shop/invoices.py"
    first = ["Add a sleep before numbering an invoice.", "Number invoices under a file lock."]
    work(memory, "task-1", "Stop duplicate invoice numbers", file, first)
    second = ["Number invoices from a database sequence."]
    work(memory, "task-2", "Let several servers number invoices", file, second)

    print("How are invoices numbered?")
    [decision] = memory.recall("How are invoices numbered?", kinds=["decision"])
    for version in memory.history(decision.id):
        print(f"  {version.status}: {version.metadata['choice']}")


if __name__ == "__main__":
    with Memory(":memory:") as memory:
        main(memory)

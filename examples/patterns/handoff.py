"""Handoff: one agent passes the task to another and stops acting. The background comes from memory."""

from reverie import Memory


def front_desk(memory):
    with memory.run("parcel-7", goal="Replace the lost parcel", agent="front desk") as run:
        lost = run.observe("The courier confirms that the parcel is lost.", verified=True)
        run.handoff(
            "shipping",
            status="The loss is confirmed.",
            evidence=[lost],
            questions=["Is the blue one in stock?"],
            constraints=["It must arrive by Friday."],
        )
    print("front desk:", run.status)


def shipping(memory):
    with memory.run("parcel-7", agent="shipping") as run:
        task = run.received
        print(f"shipping, from {task.sender}: {task.goal}")
        print("  evidence:", *(memory.get(id).text for id in task.evidence))
        print("  open:", *task.questions)
        print("  keep to:", *task.constraints)
        print("  background:", *(fact.text for fact in run.briefing.facts if fact.id not in task.evidence))
        run.finish("Sent another by express.")
    print("shipping:", run.status)


with Memory(":memory:") as memory:
    memory.remember("This customer wants every parcel left with a neighbour.")
    front_desk(memory)
    shipping(memory)

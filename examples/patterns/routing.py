"""Routing: one branch is chosen for each request. What a branch confirms changes the route of the next."""

from reverie import Memory


def classify(request, facts):
    """Stands in for a model that reads the request and the briefing."""
    return "billing" if any("unpaid" in text for text in [request, *facts]) else "technical"


def technical(run):
    run.observe("The dashboard is locked because the March invoice is unpaid.", verified=True)
    return "Found no fault, but an unpaid invoice."


def billing(run):
    return "Sent a payment link."


BRANCHES = {"technical": technical, "billing": billing}


def route(memory, id, request):
    with memory.run(id, goal=request) as run:
        facts = [fact.text for fact in run.briefing.facts]
        # The briefing is closed over and not passed, since a resume may find some of it forgotten.
        branch = run.step("classify", lambda: classify(request, facts))
        outcome = BRANCHES[branch](run)
        run.finish(outcome)
    print(f"{request} -> {branch}: {outcome}")


with Memory(":memory:") as memory:
    route(memory, "request-1", "The dashboard will not open")
    route(memory, "request-2", "The dashboard still will not open")

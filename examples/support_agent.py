"""A support agent over two runs. The first investigates and waits for a person. The second starts from what it found.

`handle` may be called any number of times for a ticket, in any process, and goes on from where the ticket stands.
"""

from dataclasses import dataclass
from datetime import timedelta

from reverie import Memory


@dataclass
class Ticket:
    """What the run needs in order to go on. It is checkpointed, and none of it becomes memory."""

    plan: str = ""
    checks: int = 0


def look_up(account):
    print(f"  looking up {account}")
    return {"plan": "studio"}


def check(account, part):
    print(f"  checking the {part}")
    return "expired" if part == "certificate" else "fine"


def renew(account, part):
    print(f"  renewing the {part}")
    return "renewed"


def handle(memory, ticket, account, complaint):
    with memory.run(ticket, goal=complaint, scope=f"/accounts/{account}", state=Ticket) as run:
        run.state.plan = run.step("look_up", look_up, account)["plan"]
        run.observe("The customer has already restarted the app.")  # Unverified, so it stays in the run's session.

        # A real agent would give run.briefing.context() to its model, and let it choose what to check.
        known = " ".join(fact.text for fact in run.briefing.facts)
        suspects = sorted(["network", "quota", "certificate"], key=lambda part: part not in known)
        with run.child("diagnosis", "Find the faulty part") as diagnosis:
            for part in suspects:
                run.state.checks += 1
                if diagnosis.step("check", check, account, part) == "expired":
                    break
            diagnosis.finish(f"It is the {part}.")

        cause = run.observe(f"Uploads from {account} fail when its {part} expires.", verified=True)
        run.approval("renewal", {"renew": part}, reason="It signs every device out.", evidence=[cause])
        run.step("renew", renew, account, part)
        run.decide(f"Renew the {part} by hand.", "It expires rarely.", evidence=[cause], revisit=timedelta(days=180))
        run.finish(f"Renewed the {part}.")
    print(f"  {ticket}: {run.status}, checks made: {run.state.checks}")
    return run


def main(memory):
    for ticket, complaint in [("ticket-1", "Our photo uploads fail"), ("ticket-2", "Uploads are failing again")]:
        print(complaint)
        handle(memory, ticket, "larkspur", complaint)
        memory.runs.approve(ticket, "renewal")  # Or, days later: reverie runs approve ticket-1 renewal
        handle(memory, ticket, "larkspur", complaint)

    print("Facts kept:", [fact.text for fact in memory.list(kinds=["fact"])])
    memory.improve()
    print("Procedure learned:", [step.tool for step in memory.procedures("Uploads fail")[0].steps])


if __name__ == "__main__":
    with Memory(":memory:") as memory:
        main(memory)

"""One agent serves two accounts. Both get the company's policies, and neither gets anything of the other's.

Each account is a user with a dataset of its own, so the store keeps them apart whatever the agent asks for.
"""

from reverie import Memory, NotFound

QUESTION = "How do we send invoices, and when are they due?"


def take_call(memory, name, call, small_talk, preference):
    account = memory.view(user=name)
    account.remember(small_talk, session=call)
    # The key makes a new preference replace the old one, and the source says which call confirmed it.
    account.remember(preference, dataset=name, key="invoicing", source=call, verified=True)


def main(memory):
    memory.remember("Invoices are due within 30 days.", dataset="policies", source="handbook")
    for name in "bakery", "florist":
        memory.access.grant(name, "policies", "read")

    take_call(memory, "bakery", "call-1", "The oven is being repaired.", "Send our invoices by post.")
    take_call(memory, "florist", "call-2", "The tulips came late.", "Send our invoices in French.")
    take_call(memory, "bakery", "call-3", "The oven works again.", "Send our invoices by email.")

    for name in "bakery", "florist":
        print(f"Serving the {name}")
        found = memory.view(user=name).recall(QUESTION, datasets=[name, "policies"])
        for match in sorted(found, key=lambda match: match.source):
            print(f"  {match.text} ({match.source})")

    bakery, florist = memory.view(user="bakery"), memory.view(user="florist")
    print("The bakery's notes of call-1:", [note.text for note in bakery.list(session="call-1")])
    print("The florist's notes of call-1:", [note.text for note in florist.list(session="call-1")])
    try:
        florist.recall(QUESTION, datasets=["bakery"])
    except NotFound as error:
        print("The florist asks about the bakery:", error)


if __name__ == "__main__":
    with Memory(":memory:") as memory:
        main(memory)

"""Human in the loop: the run waits for as long as it takes. An approval lapses if its evidence changes meanwhile."""

from reverie import Memory


def order(memory):
    with memory.run("chairs", goal="Order chairs for the office") as run:
        colour = run.ask("colour", "Which colour?", options=["green", "grey"])
        quote = memory.get(key="quote")  # Not a step, so that each resume sees today's quote.
        run.approval("purchase", {"colour": colour}, reason=quote.text, evidence=[quote])
        run.step("buy", lambda: print(f"bought {colour} chairs"))
        run.finish("Ordered.")
    for pending in memory.runs.waiting():
        again = " (asked again)" if pending.voided else ""
        print(f"waiting for {pending.name}{again}: {pending.question or pending.reason}")


with Memory(":memory:") as memory:
    memory.remember("The chairs cost 800 euros.", key="quote")
    order(memory)
    memory.runs.answer("chairs", "colour", "green")
    order(memory)

    memory.runs.approve("chairs", "purchase")
    memory.remember("The chairs cost 950 euros.", key="quote")
    order(memory)

    memory.runs.approve("chairs", "purchase")
    order(memory)
    order(memory)  # The run has finished, so nothing is bought twice.

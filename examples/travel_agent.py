"""A LangGraph travel agent that takes one message for each run of this script, and needs no LLM.

    python examples/travel_agent.py "I want to fly to Tokyo. I prefer a window seat."
    python examples/travel_agent.py "2031-03-15, for 2 passengers"
    python examples/travel_agent.py "yes"

The trip so far is state, kept by `ReverieSaver` under a thread. Preferences are memory, kept by `ReverieStore`, so a
trip in another `--thread` starts empty and still knows them.
"""

import argparse
import operator
import re
from typing import Annotated, TypedDict
from uuid import uuid4

from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Command, interrupt

from reverie import Memory
from reverie.integrations.langgraph import ReverieSaver, ReverieStore

PREFERENCES = ("travel", "preferences")

# Where a real agent would ask an LLM: how each detail is spotted, and the question for it.
DETAILS = {
    "destination": (r"\bto ([A-Z]\w+(?: [A-Z]\w+)*)|^([A-Z]\w+)$", "Where would you like to go?"),
    "date": (r"\b(\d{4}-\d\d-\d\d)\b", "On which day? Please write it like 2031-03-15."),
    "passengers": (r"\b(\d+) (?:passengers?|people|adults?)\b|^(\d+)$", "How many passengers?"),
}


class Trip(TypedDict, total=False):
    messages: Annotated[list[str], operator.add]
    destination: str
    date: str
    passengers: str
    offer: str


def listen(trip: Trip, *, store: BaseStore) -> dict:
    said = trip["messages"][-1].strip()
    for wish in re.findall(r"\bI (?:prefer|always|never) [^.!?]+", said):
        store.put(PREFERENCES, str(uuid4()), {"text": wish})
    found = {name: re.search(pattern, said) for name, (pattern, _) in DETAILS.items()}
    return {name: match[match.lastindex] for name, match in found.items() if match}


def missing(trip: Trip) -> list[str]:
    return [name for name in DETAILS if not trip.get(name)]


def ask(trip: Trip) -> Trip:
    return {"messages": [DETAILS[missing(trip)[0]][1]]}


def search(trip: Trip, *, store: BaseStore) -> Trip:
    offer = f"{trip['destination']} on {trip['date']} for {trip['passengers']}"
    wishes = store.search(PREFERENCES, query="Which seat do I prefer on a flight?", limit=1)
    return {"offer": offer + "".join(f' (you said "{wish.value["text"]}")' for wish in wishes)}


def confirm(trip: Trip) -> Trip:
    answer = interrupt(f"I found a flight to {trip['offer']}. Shall I book it?")
    reply = f"Booked: {trip['offer']}." if answer.lower().startswith("y") else "Nothing was booked."
    return {"messages": [answer, reply], "offer": "", **dict.fromkeys(DETAILS, "")}


def build(memory: Memory):
    graph = StateGraph(Trip)
    for node in (listen, ask, search, confirm):
        graph.add_node(node)
    graph.add_edge(START, "listen")
    graph.add_conditional_edges("listen", lambda trip: "ask" if missing(trip) else "search", ["ask", "search"])
    graph.add_edge("ask", END)
    graph.add_edge("search", "confirm")
    graph.add_edge("confirm", END)
    return graph.compile(checkpointer=ReverieSaver(memory), store=ReverieStore(memory))


def main() -> None:
    parser = argparse.ArgumentParser(description="Say one thing to a travel agent.")
    parser.add_argument("message")
    parser.add_argument("--url", default="travel.db")
    parser.add_argument("--user", default="traveller")
    parser.add_argument("--thread", default="trip-1")
    options = parser.parse_args()

    with Memory(options.url, user=options.user) as memory:
        agent, config = build(memory), {"configurable": {"thread_id": options.thread}}
        is_waiting = bool(agent.get_state(config).interrupts)
        trip = agent.invoke(Command(resume=options.message) if is_waiting else {"messages": [options.message]}, config)
        print(trip["__interrupt__"][0].value if "__interrupt__" in trip else trip["messages"][-1])


if __name__ == "__main__":
    main()

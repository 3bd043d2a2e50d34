"""Reads the extractor's training data: lives of chat messages with their claims marked. See claims.md."""

import random
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pairs import Pair

from reverie._types import claims

CHATS = Path(__file__).with_name("chats")
TOPICS = (*claims.TOPICS, "correction")
_MARK = re.compile(r"<<(\w+) ([\w,!=-]+)\|(.+?)>>", re.DOTALL)
_FIRST_PERSON = re.compile(r"(i|i'?m|i'?ve|we|we'?re) \S+", re.IGNORECASE)
_HELD_OUT_ONE_IN = 10
#: The share of the claims in the first person that each epoch also sees in a new setting.
_RECOMBINED = 0.7


class Mark(NamedTuple):
    """A claim in a message. `subject` is the span that names another person, and `matters` are as in the files."""

    start: int
    stop: int
    topic: str
    subject: tuple[int, int] | None = None
    matters: tuple[str, ...] = ()

    def moved(self, by: int) -> "Mark":
        subject = self.subject and (self.subject[0] + by, self.subject[1] + by)
        return self._replace(start=self.start + by, stop=self.stop + by, subject=subject)


class Message(NamedTuple):
    text: str
    marks: tuple[Mark, ...]


@dataclass
class Life:
    """One person's messages, in order of time."""

    file: str
    name: str
    messages: list[Message] = field(default_factory=list)

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(f"{self.file}: {self.name}".encode()) % _HELD_OUT_ONE_IN == 0


def read_lives() -> list[Life]:
    lives: list[Life] = []
    for path in sorted(CHATS.glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("# setting: "):
                lives.append(Life(path.stem, line.removeprefix("# setting: ")))
            elif line.strip():
                lives[-1].messages.append(read_message(line))
    return lives


def read_message(line: str) -> Message:
    line, text, marks, end = line.replace("\\n", "\n"), "", [], 0
    for found in _MARK.finditer(line):
        topic, matters, words = found.groups()
        if topic not in TOPICS:
            raise ValueError(f"There is no topic {topic!r}: {line}")
        text, end = text + line[end : found.start()], found.end()
        named = re.search(r"\{.+?\}", words)
        subject = named and (len(text) + named.start(), len(text) + named.end() - 2)
        words = words.replace("{", "").replace("}", "")
        marks.append(Mark(len(text), len(text) + len(words), topic, subject, tuple(matters.split(","))))
        text += words
    return Message(text + line[end:], tuple(marks))


def varied_messages(lives: list[Life], rng: random.Random) -> list[Message]:
    """Return the messages for one epoch, some joined or in lower case, and more that are made from their claims."""
    messages = [message for life in lives for message in life.messages]
    rng.shuffle(messages)
    varied = list(_recombined(messages, rng))
    while messages:
        message = messages.pop()
        if messages and rng.random() < 0.12 and _is_plain(message):
            message = _join(message, ". ", messages.pop())
        varied.append(message)
    return [Message(text.lower() if text.isascii() and rng.random() < 0.05 else text, marks) for text, marks in varied]


def _recombined(messages: list[Message], rng: random.Random) -> Iterator[Message]:
    """Put claims alone, in pairs and beside other messages, so that no claim is learned by heart."""
    claims = [
        Message(text[mark.start : mark.stop], (mark.moved(-mark.start),))
        for text, marks in messages
        for mark in marks
        if mark.topic != "correction" and _FIRST_PERSON.match(text, mark.start, mark.stop)
    ]
    carriers = [message for message in messages if _is_plain(message) and len(message.text) < 90]
    for claim in rng.sample(claims, int(_RECOMBINED * len(claims))):
        own = (
            _join(claim, rng.choice([" and ", ", and ", ". ", ", "]), rng.choice(claims))
            if rng.random() < 0.3
            else claim
        )
        if (chance := rng.random()) < 0.3:
            yield Message(own.text[0].upper() + own.text[1:] + rng.choice(["", ".", ".", "!"]), own.marks)
        elif chance < 0.7:
            yield _join(rng.choice(carriers), rng.choice([". ", ". ", "! ", ". oh and ", ". also "]), own)
        else:
            yield _join(own, rng.choice([". ", ", ", "! "]), rng.choice(carriers))


def _is_plain(message: Message) -> bool:
    """Return whether `message` is surely its writer's own words, so that what follows it is too."""
    return bool(message.marks) and not re.search(r'[:"“\n]', message.text)


def _join(first: Message, joint: str, second: Message) -> Message:
    text = first.text + (joint.lstrip(".,!") if first.text[-1] in ".?!" else joint)
    return Message(text + second.text, (*first.marks, *(mark.moved(len(text)) for mark in second.marks)))


def claim_pairs(life: Life, likeness: Callable[[str, str], float], rng: random.Random) -> Iterator[Pair]:
    """Pair each claim with those that it replaces or repeats, and with current ones that are like it and still hold."""
    current: dict[str, list[tuple[str, str]]] = {}
    for message in life.messages:
        before = {matter: claims.copy() for matter, claims in current.items()}
        for mark in message.marks:
            newer, own = message.text[mark.start : mark.stop], [matter.rstrip("!=") for matter in mark.matters]
            for matter, name in zip(mark.matters, own, strict=True):
                earlier = before.get(name, []) if matter != name else []
                yield from (Pair(older, newer, "R" if matter[-1] == "!" else "D") for older, _ in earlier)
                current[name] = [*(current.get(name, []) if matter[-1] == "=" else []), (newer, mark.topic)]
            others = [claim for matter, claims in before.items() if matter not in own for claim in claims]
            others.sort(key=lambda claim: -likeness(claim[0], newer) - 0.2 * (claim[1] == mark.topic))
            if others and mark.topic != "correction":
                chosen = {rng.choice(others[:2]), *([rng.choice(others[:6])] if rng.random() < 0.5 else [])}
                yield from (Pair(older, newer, "C") for older, _ in sorted(chosen))

"""Prints 1,500 pairs of invented encyclopaedic facts, as JSON Lines for `reverie eval facts`.

Two in three repeat a sentence with another value. The rest repeat it with another subject that shares a word.
"""

import json
import random

SYLLABLES = ["bal", "cor", "dun", "el", "fa", "gri", "hol", "im", "jo", "kes", "lu", "mor", "nav", "or", "pil", "ru"]
COMMON = ["ice hockey", "chess", "left back", "field hockey", "folk music", "jazz", "water polo", "centre forward"]
#: A sentence, its question, and whether its value is a common noun.
FRAMES = [
    ("The capital of {s} is {v}.", "What is the capital of {s}?", False),
    ("{s} was born in the city of {v}.", "In which city was {s} born?", False),
    ("{s} died in the city of {v}.", "Where did {s} die?", False),
    ("{s} is married to {v}.", "Who is {s} married to?", False),
    ("{s} plays the position of {v}.", "What position does {s} play?", True),
    ("The author of {s} is {v}.", "Who is the author of {s}?", False),
    ("{s} is a citizen of {v}.", "Which country is {s} a citizen of?", False),
    ("{s} speaks the language of {v}.", "What language does {s} speak?", False),
    ("{s} was created by {v}.", "Who created {s}?", False),
    ("{s} was performed by {v}.", "Who performed {s}?", False),
    ("{s} is employed by {v}.", "Who employs {s}?", False),
    ("{s} is famous for {v}.", "What is {s} famous for?", False),
    ("{s} is associated with the sport of {v}.", "Which sport is {s} associated with?", True),
    ("{s} works in the field of {v}.", "In which field does {s} work?", True),
    ("{s}'s child is {v}.", "Who is {s}'s child?", False),
    ("The headquarters of {s} is located in the city of {v}.", "Where is the headquarters of {s}?", False),
    ("The company that produced {s} is {v}.", "Which company produced {s}?", False),
    ("The school where {s} was educated is {v}.", "Where was {s} educated?", False),
    ("The kind of music that {s} plays is {v}.", "What kind of music does {s} play?", True),
    ("The name of the current head of the {s} government is {v}.", "Who heads the {s} government?", False),
]
SHAPES = ["{}", "{} {}", "{} {}", "Republic of {}", "{} and {}", "{} van {}", "The {} in {}", "{} {} II", "J. R. {}"]


def pairs(count=1500):
    chance = random.Random(0)

    def word(syllables):
        return "".join(chance.choices(SYLLABLES, k=syllables)).title()

    def value():
        return chance.choice(SHAPES).format(word(2), word(2))

    shared = [word(2) for _ in range(40)]
    own = iter(dict.fromkeys(word(3) for _ in range(4 * count)))
    for index in range(count):
        sentence, question, common = chance.choice(FRAMES)
        shape, family = chance.choice(["{0} {1}", "{1} {0}", "{0} of {1}"]), chance.choice(shared)
        subject = shape.format(family, next(own))
        other = subject if index % 3 else shape.format(family, next(own))
        old = new = None
        while old == new:
            old, new = chance.sample(COMMON, 2) if common else (value(), value())
        yield {
            "old": sentence.format(s=subject, v=old),
            "new": sentence.format(s=other, v=new),
            "label": "replaces" if other == subject else "coexists",
            "question": question.format(s=subject),
        }


if __name__ == "__main__":
    for pair in pairs():
        print(json.dumps(pair))

"""One key for the many ways to write a word: inflections, number words, units, set phrases and plain synonyms."""

from reverie._text.terms import stem


def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _led(groups: str) -> dict[str, str]:
    """Each word of each comma-separated group, mapped to the first of its group."""
    return {word: group.split()[0] for group in groups.split(",") for word in group.split()[1:]}


IRREGULAR_PASTS = _led(
    """be was were been, have had, do did done, bear born, become became, begin began begun, break broke broken,
    bring brought, build built, buy bought, catch caught, choose chose chosen, come came, draw drew drawn,
    drink drank, drive drove driven, eat ate eaten, fall fell fallen, feed fed, find found, fly flew flown,
    forget forgot forgotten, freeze froze frozen, get got, give gave given, go went gone, grow grew grown, hang hung,
    hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, leave left, lend lent, lose lost,
    make made, meet met, pay paid, quit quit, ride rode ridden, rise rose risen, run ran, say said, see saw seen,
    sell sold, send sent, sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent, stand stood,
    steal stole stolen, swim swam, take took taken, teach taught, tell told, think thought, throw threw thrown,
    wear wore worn, win won, withdraw withdrew withdrawn, write wrote written, rewrite rewrote rewritten"""
)
_IRREGULAR = IRREGULAR_PASTS | _led(
    "be is are am being, have has having, do does, go goes, child children, person people, foot feet, man men"
)
#: Only words that can stand for one another in nearly any plain statement.
_SYNONYMS = _led(
    """mother mum mom, father dad, grandmother grandma granny, grandfather grandpa, child kid, doctor physician,
    start begin commence, finish conclude, close shut, buy purchase, need require must mandatory compulsory obligatory,
    live reside home, like enjoy fond, dislike hate detest, fear afraid scared, fix repair mend,
    allow permit, forbid prohibit ban forbidden, big large, fast quick, sick ill, maximum max,
    allergy allergic, expire expiry expiration, cost price, weigh weight, leave depart departure, arrive arrival,
    pay payment, deliver delivery, renew renewal, own owner, found founder, marry marriage, lead leader head,
    prefer preference, every each per, about approximately roughly, car automobile, phone telephone, bike bicycle,
    flat apartment, film movie, holiday vacation, rubbish trash garbage, lift elevator, photo photograph, help assist,
    colour color, centre center, favourite favorite, licence license, grey gray, cancel cancelled canceled,
    keep store, customer client, lawyer attorney, manage manager boss, repository repo, database db, due deadline,
    call named, happen occur, second sec, minute mins, hour hr hrs h, millisecond ms, percent %, degree °,
    kilogram kg kilo, gram g, milligram mg, pound lb lbs £, kilometre km kilometer, metre meter, litre liter,
    centimetre cm centimeter, millimetre mm millimeter, millilitre ml milliliter, kilobyte kb, megabyte mb,
    gigabyte gb, terabyte tb, dollar $ usd, euro € eur, yen ¥, celsius centigrade, and &"""
)
_SYNONYM_STEMS = {stem(word): stem(first) for word, first in _SYNONYMS.items()}

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
NUMBERS = {word: value for value, word in enumerate(_SMALL.split())}
NUMBERS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
NUMBERS |= {f"{tens}-{unit}": NUMBERS[tens] + NUMBERS[unit] for tens in _TENS.split() for unit in _SMALL.split()[1:10]}
ORDINALS = {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
MULTIPLES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 1_000_000}

_REWRITES = """
    can't = can not; cannot = can not; won't = will not; i'm = i am; it's = it is; that's = that is; he's = he is;
    she's = she is; there's = there is; no longer = no-longer; any more = anymore; any longer = anymore;
    instead of = instead-of; rather than = instead-of; in place of = instead-of; in favour of = for;
    these days = now; from now on = now; going forward = now; as well = also; in addition = also; used to = used-to;
    is able to = can; are able to = can; is unable to = can not; are unable to = can not; has to = must;
    have to = must; is going to = will; are going to = will; am going to = will; nobody except = only;
    nobody but = only; no one but = only; no one except = only; up to = maximum; at most = maximum;
    no more than = maximum; at least = minimum; no fewer than = minimum; no less than = minimum; more than = over;
    less than = under; fewer than = under; prior to = before; next to = beside; till = until;
    half an hour = 30 minutes; an hour and a half = 90 minutes; a fortnight = 2 weeks; a dozen = 12;
    a hundred = 100; a thousand = 1000; noon = 12:00; midday = 12:00; midnight = 0:00; per cent = percent;
    daily = every day; nightly = every night; weekly = every week; monthly = every month; hourly = every hour;
    yearly = every year; annually = every year; annual = every year; quarterly = every quarter;
    fortnightly = every 2 weeks; once a = every; twice = 2 times; takes place = happens; take place = happen;
    belongs to = is owned by; belong to = are owned by; is employed by = works for; is employed at = works at;
    is employed as = works as; is in charge of = manages; is responsible for = handles; looks after = handles;
    free of charge = free; at no cost = free; gave up = quit; given up = quit; got rid of = dropped;
    called off = cancelled; stepped down = resigned; took over = succeeded; taken over = succeeded;
    ran out = expired; run out = expired; shut down = closed; went up = rose; gone up = risen; went down = fell;
    gone down = fallen; turns out = actually; turned out = actually; gave birth = delivered; paid off = settled;
    can't stand = dislikes; cannot stand = dislikes; makes use of = uses; a lot = really; very much = really
"""
#: Set phrases, word by word, and the plainer words that are read in their place.
PHRASES = {
    tuple(phrase.split()): plain.split() for phrase, plain in (rewrite.split("=") for rewrite in _REWRITES.split(";"))
}


def key(word: str) -> str:
    """What a lower-case word is compared by."""
    root = stem(_IRREGULAR.get(word, word))
    return _SYNONYM_STEMS.get(root, root)


def keyed(words: str) -> frozenset[str]:
    return frozenset(map(key, words.split()))

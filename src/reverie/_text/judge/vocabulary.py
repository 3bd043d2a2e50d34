"""Lists of English words by class, and `key`, which normalises inflections and synonyms for comparison.

A set built with `listed` is matched as written. A set built with `keyed` is matched in any inflection.
"""

from reverie._text.terms import stem


def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _map_to_first(groups: str) -> dict[str, str]:
    """Map each word in the comma-separated `groups` to the first word of its group."""
    return {word: group.split()[0] for group in groups.split(",") for word in group.split()[1:]}


IRREGULAR_PASTS = _map_to_first(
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
_IRREGULAR = IRREGULAR_PASTS | _map_to_first(
    "be is are am being, have has having, do does, go goes, child children, person people, foot feet, man men"
)
#: Only words that can stand for one another in nearly any plain statement.
_SYNONYMS = _map_to_first(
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
    """Return the form by which a lower-case `word` is compared: its stem, shared with its synonyms."""
    root = stem(_IRREGULAR.get(word, word))
    return _SYNONYM_STEMS.get(root, root)


def keyed(words: str) -> frozenset[str]:
    return frozenset(map(key, words.split()))


# Grammar.
ARTICLES = listed("the a an its our their his her my your this these those")
OWNERS = listed("its our their his her my your")
AUXILIARIES = listed("is are am was were be been being has have had do does did can will must")
NEGATIONS = listed("not no never no-longer without neither nor nobody nothing none")
PLACE_PREPOSITIONS = listed("in at on inside under behind beside near above below outside into onto opposite")
#: These only join words. Any other preposition is part of what is claimed.
PLAIN_PREPOSITIONS = listed("of in at on for to with by as from into onto inside via through")
PREPOSITIONS = (
    PLACE_PREPOSITIONS
    | PLAIN_PREPOSITIONS
    | listed("over before after until since within between during than about against except across instead-of")
)
RELATIVES = listed("that which who whom whose where")
CONJUNCTIONS = RELATIVES | listed("and or but so because when while though although")
#: Lower-case words that occur inside names, as in "Isle of Man" or "Vincent van Gogh".
PARTICLES = listed("of the and & , 's de del la le du da di van von der den bin al")
#: Pronouns whose meaning depends on earlier text.
UNRESOLVED = listed("he she it they him them this that these those you someone somebody")
#: Words that add tone and no content.
FILLERS = listed("really just please very indeed entirely completely officially fully there again already recently")
FOREIGN_OPENERS = listed("de het een der die das ein eine le la les un une el los las il mijn mein mon onze unser")

# What kind of sentence it is.
HEDGES = listed(
    """might may could would should maybe perhaps possibly probably likely unlikely apparently reportedly supposedly
    allegedly if unless whether suppose rumour rumor rumoured rumored unconfirmed unsure seems seem think thinks
    thinking thought believe believes guess heard claims claimed said says suggested suggests proposed proposes proposal
    considering considers considered wondering wonders wondered hope hopes hoping hoped wish wishes dreams asked asks
    planning planned intends intend tempted sometimes occasionally temporarily briefly almost tentatively someday"""
)
#: Followed by "to", these verbs introduce a plan.
INTENTIONS = keyed("plan want aim expect try like look offer threaten promise decide agree")
ADDITIONS = listed("also too another additional additionally extra alongside added")
CORRECTIONS = listed("actually correction update wrong mistaken mistake")
PRESENT_MARKERS = listed("now nowadays anymore instead henceforth")
CHANGE_MARKERS = CORRECTIONS | PRESENT_MARKERS | listed("no-longer instead-of used-to new")
RELATIVE_TIMES = listed("today yesterday tonight tomorrow ago")

# Verbs and participles, by how many values they hold at once.
LOCATING = keyed("live locate base situate headquarter keep park host hold stay sit house hang hide meet happen")
TIMING = keyed("start finish end open close leave arrive due schedule expire renew happen meet hold run")
ONE_VALUED = LOCATING | keyed(
    """cost marry engage bear report set call title assign own manage lead head chair coach bill charge paint due
    schedule expire renew listen default point rent earn rank rate cap limit fire retire power supply insure"""
)
#: Verbs that have one value with these prepositions ("works at") and many without ("works weekends").
ONE_VALUED_WITH = {
    key("work"): listed("at for as in from"),
    key("run"): listed("on in"),
    key("write"): listed("in"),
    key("pay"): listed("by in"),
    key("study"): listed("at"),
    key("play"): listed("for"),
    key("bank"): listed("with at"),
    key("commute"): listed("by"),
    key("handle"): listed("by"),
    key("leave"): listed("from"),
}
#: Verbs that have many values, unless the sentence names one attribute, as in "plays the position of".
SEVERAL_VALUED = keyed("speak play teach study use work run take write own manage lead coach handle eat drink wear")
MANY_VALUED = keyed(
    """have like love dislike fear know visit attend support accept offer sell include contain allergy intolerant
    subscribe read watch collect grow export import provide stock carry serve cover allow forbid need want avoid follow
    depend integrate connect send receive ship deliver buy order see try learn practise practice volunteer donate
    interest familiar good bad fluent skilled compatible available certify qualify train license authorise authorize
    member fan friend colleague part subscriber customer patron border mention cite feature list invite travel go
    cause treat prevent produce make publish track monitor log check test belong contribute participate appear star
    recommend suffer diagnose prescribe vaccinate sensitive keen popular win join enrol enroll apply talk help cook
    bake sing swim review approve maintain tag link relate suitable valid eligible rich stop"""
)
FEELING = keyed("like love dislike fear know allergy speak miss")
USING = keyed("use run host build base rely power write keep be")
#: Events that happen once to a thing, so that a second account is a conflict and not a second event.
ORIGINS = keyed("bear die found create build invent establish develop write design compose discover form bury educate")
MAKING = ORIGINS | keyed("perform produce direct publish make paint sing record manufacture author originate cause")
#: Verbs of being in charge of something.
RUNNING = keyed("lead manage run head chair own coach handle")
RENOWNED = keyed("famous notable renowned native")

# Verbs of change.
MOVING = keyed("move relocate transfer")
SWITCHING = keyed("switch migrate change swap convert port replace upgrade downgrade rewrite revert roll transition")
RESIZING = keyed(
    """raise increase reduce lower decrease cut bump double halve extend shorten lengthen scale rise fall grow shrink
    drop boost trim expand turn adjust revise update correct amend reset"""
)
RESCHEDULING = keyed("reschedule postpone push delay shift retime bring defer")
REASSIGNING = keyed("rename rebrand promote demote reassign hand succeed become appoint elect repaint retitle")
ALTERING = MOVING | SWITCHING | RESIZING | RESCHEDULING | REASSIGNING
ENDING = keyed(
    """stop quit drop cancel discontinue cease abandon remove retire resign leave sell end terminate scrap ditch
    revoke withdraw decommission disable delete expire lapse divorce close unsubscribe lose outgrow lift"""
)
#: Verbs whose object is given up for good.
DISCARDING = keyed("stop quit drop cancel discontinue cease abandon end terminate scrap ditch trade swap replace sell")
#: Verbs after which the thing itself no longer exists.
ABOLISHING = keyed("cancel discontinue abandon scrap decommission terminate delete revoke")
COMPLETING = keyed(
    """fix resolve close finish complete deliver arrive merge approve reject pay settle ship recover heal graduate
    marry sign return pass reopen launch release find restore hire fill accept clear renew discharge die
    grant refuse decline refund dispatch"""
)
#: Words for a state that is expected to end.
TEMPORARY = keyed(
    """still currently open pending wait await block broken outstanding unpaid overdue progress draft trial pregnant
    engage sick injure missing vacant down stuck delay owe yet unresolved review leak student temporary expire close
    backorder transit apprentice trainee intern probation loan borrow"""
)
VERBS = (ONE_VALUED | SEVERAL_VALUED | ALTERING | ENDING | COMPLETING | TIMING | ORIGINS | USING | MANY_VALUED) - keyed(
    "member fan friend colleague part customer good bad"
) | keyed(
    """get give come bring put prefer last weigh measure seat employ drive ride walk fly stand sleep feed owe spend
    wait turn show mean stream sync back retry fail act commute bank say tell think ask choose break operate"""
)

# Nouns.
#: Roles that one person holds at a time.
OFFICES = keyed(
    """lead head manager director chair chairman chairwoman chairperson president captain owner ceo cto cfo coo chief
    officer principal mayor governor minister editor treasurer secretary supervisor coordinator contact landlord coach
    conductor dean foreman administrator organiser organizer caretaker"""
)
#: Roles that several can hold at once, even where a sentence says "Ana's friend is".
PLURAL_ROLES = keyed(
    """friend child son daughter brother sister sibling cousin aunt uncle niece nephew colleague neighbour neighbor
    hobby interest pet cat dog member customer student author skill goal allergy feature example ingredient symptom
    parent grandchild grandson granddaughter sponsor language task note fact item entry problem issue risk"""
)
RELATIONS = keyed(
    """friend child son daughter brother sister sibling cousin aunt uncle niece nephew colleague neighbour neighbor
    wife husband partner mother father parent grandmother grandfather boyfriend girlfriend flatmate roommate"""
)
#: Ending one of these ends the relationship that it covers.
ARRANGEMENTS = keyed("contract subscription membership account lease deal plan service")
GROUPS = keyed("committee club board list group choir band panel council society rota roster project course class team")
MEASUREMENTS = keyed("read measure weigh temperature pressure pulse score sample humidity latency glucose record log")
#: Words that show a figure to be a setting and not a measurement.
SETTINGS = keyed("set target limit maximum minimum threshold keep default retain pass")
#: These name what a figure measures and not a new thing, as "fee" does in "raised its fee".
MEASURES = keyed(
    """price fee rate rent fare charge limit cap quota allowance window period interval dose dosage level target budget
    threshold capacity count day hour deadline schedule slot frequency duration term value setting minimum maximum"""
)
#: Words before an amount that do not make it a label.
BOUNDS = keyed("maximum minimum every only exactly around nearly about worth")
#: Words that can be added or left out without changing what a statement claims.
LIGHT = keyed(
    """be have do get take come go make carry happen locate situate base call set every all any always currently
    size date time number amount total length person place worth it they them he she him we"""
)
_UNITS = {
    "duration": "millisecond second s minute hour day night week month quarter year",
    "data": "byte kilobyte megabyte gigabyte terabyte",
    "mass": "milligram gram kilogram tonne ounce",
    "length": "millimetre centimetre metre kilometre inch foot mile",
    "volume": "millilitre litre gallon",
}
#: Units that measure the same thing. Currencies do not: two prices may hold in two countries.
DIMENSIONS = {unit: name for name, units in _UNITS.items() for unit in keyed(units)}
UNITS = frozenset(DIMENSIONS) | keyed("dollar euro pound yen percent degree")

_SCALES = """open closed resolved fixed, on off, enabled disabled, active inactive suspended, up down, locked unlocked,
    public private, online offline, full empty, valid expired invalid, pending approved rejected cancelled,
    paid unpaid overdue, single engaged married divorced widowed, available unavailable, vacant occupied, true false,
    high medium low, required optional, allowed forbidden, passing failing, broken working fixed, alive dead,
    red orange yellow green blue purple pink brown black white grey silver, vegan vegetarian pescatarian,
    full-time part-time, draft published, healthy unhealthy, complete incomplete, employed unemployed retired"""
#: Sets of mutually exclusive states.
SCALES = tuple(map(keyed, _SCALES.split(",")))

"""Classes of general English words. `listed` ones are matched as written, `keyed` ones in any inflection."""

from reverie._text.judge.spelling import key, keyed, listed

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
#: Inside a name, as in "Isle of Man" or "Vincent van Gogh".
PARTICLES = listed("of the and & , 's de del la le du da di van von der den bin al")
UNRESOLVED = listed("he she it they him them this that these those you someone somebody")
#: They add tone and no content.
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
#: Before "to", they make what follows a plan.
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
#: One value with these prepositions, and many without: "works at" but "works weekends".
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
#: Many values, unless the sentence names one slot, as in "plays the position of".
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
#: What happens once to a thing, so that a second account of it is a rival and not a second event.
ORIGINS = keyed("bear die found create build invent establish develop write design compose discover form bury educate")
MAKING = ORIGINS | keyed("perform produce direct publish make paint sing record manufacture author originate cause")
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
#: Their object is given up for good.
DISCARDING = keyed("stop quit drop cancel discontinue cease abandon end terminate scrap ditch trade swap replace sell")
#: After these, the thing itself is gone.
ABOLISHING = keyed("cancel discontinue abandon scrap decommission terminate delete revoke")
COMPLETING = keyed(
    """fix resolve close finish complete deliver arrive merge approve reject pay settle ship recover heal graduate
    marry sign return pass reopen launch release find restore hire fill accept clear renew discharge die
    grant refuse decline refund dispatch"""
)
#: A state that is expected to end.
PASSING = keyed(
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
#: One person at a time is "the" one of something.
OFFICES = keyed(
    """lead head manager director chair chairman chairwoman chairperson president captain owner ceo cto cfo coo chief
    officer principal mayor governor minister editor treasurer secretary supervisor coordinator contact landlord coach
    conductor dean foreman administrator organiser organizer caretaker"""
)
#: A thing has several of these, even where a sentence says "Ana's friend is".
PLURAL_ROLES = keyed(
    """friend child son daughter brother sister sibling cousin aunt uncle niece nephew colleague neighbour neighbor
    hobby interest pet cat dog member customer student author skill goal allergy feature example ingredient symptom
    parent grandchild grandson granddaughter sponsor language task note fact item entry problem issue risk"""
)
RELATIONS = keyed(
    """friend child son daughter brother sister sibling cousin aunt uncle niece nephew colleague neighbour neighbor
    wife husband partner mother father parent grandmother grandfather boyfriend girlfriend flatmate roommate"""
)
#: Ending one of these ends the dealings that it covers.
ARRANGEMENTS = keyed("contract subscription membership account lease deal plan service")
GROUPS = keyed("committee club board list group choir band panel council society rota roster project course class team")
MEASUREMENTS = keyed("read measure weigh temperature pressure pulse score sample humidity latency glucose record log")
#: With one of these, a figure is chosen and not measured.
SETTINGS = keyed("set target limit maximum minimum threshold keep default retain pass")
#: They name a figure's role and no new thing, as "fee" does in "raised its fee".
MEASURES = keyed(
    """price fee rate rent fare charge limit cap quota allowance window period interval dose dosage level target budget
    threshold capacity count day hour deadline schedule slot frequency duration term value setting minimum maximum"""
)
#: Words before an amount that do not make it a label.
BOUNDS = keyed("maximum minimum every only exactly around nearly about worth")
#: Said or left out, they do not change what a statement claims.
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
#: Sets of states of which a thing is in one at a time.
SCALES = tuple(map(keyed, _SCALES.split(",")))

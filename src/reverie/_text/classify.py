"""Infers a text's scope, categories and importance from word lists, and validates the ones that a model suggests."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from reverie._text.redaction.redact import redact
from reverie._text.terms import stem

#: Each topic's path and its words. The path's last segment is the category. Words after the bar are ambiguous, so one
#: alone does not indicate the topic.
_TOPICS = {
    "infrastructure": """infrastructure server hosting kubernetes k8s docker aws azure gcp terraform devops datacenter
        linux debian ubuntu nginx vm on-call self-hosted | cloud cluster region container host cpu disk node""",
    "infrastructure/database": """database db postgres postgresql mysql sqlite mongodb redis mariadb dynamodb cassandra
        elasticsearch sql nosql rds | schema query table index replica migration backup cache""",
    "infrastructure/network": """dns vpn firewall router wifi wi-fi subnet cdn bandwidth tcp proxy ethernet
        | network port ip latency gateway domain""",
    "infrastructure/deployment": "deploy deployment rollback rollout ci jenkins | release staging pipeline production",
    "infrastructure/incidents": """outage downtime postmortem pagerduty grafana prometheus datadog
        | incident alert monitoring crash timeout""",
    "software": """software codebase repository repo git github python javascript typescript java golang compiler
        refactor frontend backend api sdk endpoint linter webhook | code library framework function branch commit app
        rust react module""",
    "software/testing": "pytest flaky qa unittest | test coverage regression suite mock",
    "software/bugs": "bug traceback debug hotfix segfault deadlock | fix error exception crash workaround",
    "software/ai": "llm ai embedding chatbot gpt | model prompt training inference dataset",
    "security": """security password credential authentication auth oauth sso mfa 2fa encryption encrypt vulnerability
        phishing malware tls cve | token permission certificate breach secret revoke login logout access""",
    "compliance": """compliance compliant gdpr hipaa pci soc2 audit auditor regulation regulator regulatory privacy
        | retention consent residency policy""",
    "legal": "legal lawyer attorney lawsuit nda trademark patent copyright | contract clause license court liability",
    "finance": """finance budget revenue profit tax salary payroll mortgage loan investment pension expense cost
        accountant | bank money savings rent funding spend dollar euro""",
    "finance/billing": "billing invoice refund subscription payment chargeback price | bill charge fee discount pay",
    "business/sales": "sales crm upsell quota | deal prospect lead renewal quote",
    "business/marketing": "marketing advertising seo newsletter | campaign brand audience launch",
    "business/support": "helpdesk sla complaint customer | ticket support escalate client",
    "business/product": "roadmap backlog mvp usability | product feature design prototype requirement",
    "business/logistics": """warehouse shipment inventory supplier courier freight logistics vendor
        | delivery shipping stock order""",
    "work/meetings": "meeting standup stand-up agenda retrospective | calendar schedule conference call sync",
    "work/projects": "project milestone deadline sprint deliverable | task due plan kickoff",
    "people": """manager colleague coworker employee employer hire ceo cto cfo boss intern recruiter onboarding
        | team lead job role engineer director promote work""",
    "research": "research experiment hypothesis laboratory scientist | study paper lab survey sample finding",
    "health": """health doctor dentist hospital clinic allergy allergic medication medicine symptom diagnosis surgery
        therapy therapist prescription vaccine diabetes asthma insulin dose mg | pain blood sleep sick patient diet""",
    "personal/family": """family mother father mom mum dad sister brother daughter son wife husband grandmother
        grandfather cousin aunt uncle married wedding birthday | parent child children kid baby partner""",
    "personal/home": """apartment landlord kitchen bedroom garage furniture boiler plumber neighbour neighbor
        | house home garden rent flat""",
    "personal/food": """food restaurant recipe vegan vegetarian breakfast lunch dinner coffee tea pizza cuisine bake
        | eat cook drink meal wine""",
    "personal/pets": "pet dog cat puppy kitten vet hamster parrot",
    "personal/fitness": """gym workout marathon yoga tennis football soccer basketball swim jog hike fitness sport
        | exercise run coach race""",
    "personal/hobbies": """hobby guitar piano movie film music concert chess photography pottery knitting album
        | book novel paint game play song""",
    "travel": """travel flight hotel airport airline passport vacation itinerary luggage trip
        | visa holiday train booking fly seat visit""",
    "education": """education school university college exam homework teacher professor semester tuition thesis student
        | course degree class study learn""",
    "preferences": "prefer preference favorite favourite dislike likes loves hates enjoys | love hate enjoy",
}
#: Topic words that also name a company, and so an employer or a stock. They count only in a text about the tool.
_COMPANIES = "aws azure gcp docker nginx mongodb redis mariadb elasticsearch pagerduty grafana datadog github"
#: Words that show a name to be meant as a tool, without indicating any one topic.
_TOOL_USE = re.compile(
    r"\b(?:us(?:e|es|ing|ed(?! to))|runs|(?:run|running|stored|kept|lives?|hosted) (?:in|on)|stores|holds|hosts"
    r"|(?:install|upgrad|configur|restart|migrat)\w+|version|logs|metrics|dashboards?"
    r"|(?:is|was) (?:slow|down(?! \d)))\b"
)
_TOPIC_ALIASES = {"db": "database", "infra": "infrastructure", "code": "software", "prefs": "preferences"}

#: A long text says what it is about early, and the rest would only cost time.
_READ_CHARACTERS = 2000
#: Any long text has a "never" or a "must" somewhere, so importance comes from its opening alone.
_OPENING_CHARACTERS = 200
_MOST_CATEGORIES = 3
#: The score that indicates a topic: one unambiguous word scores 2, and an ambiguous one 1.
_TOPIC_THRESHOLD = 2
_WORD = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_DEFAULT_IMPORTANCE, _LEAST_IMPORTANCE, _MOST_IMPORTANCE = 0.5, 0.2, 0.9
_KIND_IMPORTANCE = {"decision": 0.75, "lesson": 0.75, "procedure": 0.6}
#: Cue words, and what each adds to importance. None is a number, a name or a unit, so an updated fact is as important
#: as the one that it replaces. For the same reason, words of change such as "moved" and "no longer" are not cues.
_WEIGHTS = {
    "decided decision decisions chose agreed approved recommends recommended": 0.25,
    "lesson learned learnt pitfall workaround": 0.25,
    "must never always required requires mandatory forbidden prohibited policy rule": 0.2,
    "deadline due expires overdue": 0.15,
    "allergic allergy allergies hazard dangerous danger emergency toxic safety vulnerability breach": 0.3,
    "cost costs budget price salary revenue invoice refund fee owes payment": 0.1,
    "important critical urgent crucial": 0.2,
    "btw fyi lol haha trivia anyway incidentally apparently": -0.2,
    "maybe perhaps weather joked chatted": -0.1,
}
_CUES = {word: weight for words, weight in _WEIGHTS.items() for word in words.split()}
_PHRASES = {"root cause": 0.25, "by the way": -0.2, "fun fact": -0.2, "in passing": -0.2, "just saying": -0.2}
#: What each additional group of cues adds to the strongest.
_EXTRA_CUE_WEIGHT = 0.05
#: Stemming would join these to "like", "love" and so on, which say far less.
_UNSTEMMED = frozenset({"likes", "loves", "hates", "enjoys", "billing", "marketing", "hosting", "accountant", "intern"})

_MOST_SEGMENTS = 3
#: One or two words. Small models copy longer phrases from their instructions.
_LABEL = re.compile(r"[^\W\d_]\w{1,23}(?:[ -]\w{1,24})?")
_SUGGESTED_WORD = re.compile(r"[^\W_]+")


class Classification(NamedTuple):
    scope: str
    categories: tuple[str, ...]
    importance: float


def classify_text(text: str, *, kind: str, home: str) -> Classification:
    """Infer the scope, categories and importance of `text`, a record of this `kind`.

    The scope is the base scope `home`, or one below it that is named after the text's main topic.
    """
    lowered = text[:_READ_CHARACTERS].lower()
    words = _words(lowered)
    topics = _topics(_without_companies(list(dict.fromkeys(map(_stem, words))), lowered))
    categories = tuple(topic.rpartition("/")[2] for topic in topics[:_MOST_CATEGORIES])
    opening = lowered[:_OPENING_CHARACTERS]
    importance = _importance(opening, words if opening == lowered else _words(opening), kind)
    return Classification(_scope(topics, home), categories, importance)


def checked_scope(path: str, text: str, home: str) -> str | None:
    """Return a model's suggested scope `path`, placed below the scope `home`, or None if it is not safe to use.

    Its words must come from the topic lists or from `text`. Any other word may be another person's name, which would
    give that person's view access to the text, or keep the name after that person is erased.
    """
    base = home.rstrip("/")
    segments = path.removeprefix(f"{base}/").strip("/").lower().replace(" ", "-").split("/")
    if len(segments) > _MOST_SEGMENTS or not all(map(_is_label, segments)):
        return None
    return "/".join([base, *segments]) if _stems(" ".join(segments)) - _topic_stems() <= _stems(text) else None


def checked_categories(labels: Sequence[str], text: str, prompt: str) -> list[str]:
    """Return the `labels` that a model suggested for `text` that are safe to store as its categories.

    A label is dropped if it takes a specific word from another text in `prompt`, as that text may be forgotten first.
    """
    foreign = _stems(prompt) - _stems(text) - _topic_stems()
    kept = (label.lower() for label in labels if _is_label(label) and foreign.isdisjoint(_stems(label)))
    return list(dict.fromkeys(kept))[:_MOST_CATEGORIES]


def _words(lowered: str) -> list[str]:
    words: list[str] = _WORD.findall(lowered)
    return words + [part for word in words if "-" in word for part in word.split("-")] if "-" in lowered else words


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return f"{word}!" if word in _UNSTEMMED else stem(word)


@cache
def _lexicon() -> dict[str, dict[str, int]]:
    """Return {word stem: {topic: weight}}, which says how strongly each word indicates each topic."""
    lexicon: dict[str, dict[str, int]] = {}
    for topic, words in _TOPICS.items():
        plain, _, ambiguous = words.partition("|")
        for group, weight in ((ambiguous, 1), (plain, _TOPIC_THRESHOLD)):
            for word in group.split():
                lexicon.setdefault(_stem(word), {})[topic] = weight
    return lexicon


def _without_companies(stems: list[str], lowered: str) -> list[str]:
    """Return the `stems` of the text `lowered`, without the company names that it does not show to be tools.

    A name is a tool if the text speaks of using one, or has another word from the same top-level topic.
    """
    companies = _company_stems().intersection(stems)
    if not companies or _TOOL_USE.search(lowered):
        return stems
    supported = {area for word in stems if word not in companies for area in _top_level_topics(word)}
    return [word for word in stems if word not in companies or supported & _top_level_topics(word)]


@cache
def _company_stems() -> frozenset[str]:
    return frozenset(map(_stem, _COMPANIES.split()))


def _top_level_topics(word: str) -> set[str]:
    return {topic.partition("/")[0] for topic in _lexicon().get(word, ())}


def _topics(stems: Iterable[str]) -> list[str]:
    """Return the topics that `stems` indicate, highest score first. A tie goes to the topic mentioned first."""
    lexicon = _lexicon()
    scores: Counter[str] = Counter()
    for word in filter(lexicon.__contains__, stems):
        scores.update(lexicon[word])
    return [topic for topic, score in scores.most_common() if score >= _TOPIC_THRESHOLD]


def _importance(lowered: str, words: list[str], kind: str) -> float:
    weights = {_CUES[word] for word in words if word in _CUES}
    weights.update(weight for phrase, weight in _PHRASES.items() if phrase in lowered)
    if kind in _KIND_IMPORTANCE:
        weights.add(_KIND_IMPORTANCE[kind] - _DEFAULT_IMPORTANCE)
    raising = [weight for weight in weights if weight > 0]
    # A cue that raises importance overrides those that lower it: "By the way, I am allergic to nuts".
    shift = max(raising) + _EXTRA_CUE_WEIGHT * (len(raising) - 1) if raising else sum(weights)
    return round(min(_MOST_IMPORTANCE, max(_LEAST_IMPORTANCE, _DEFAULT_IMPORTANCE + shift)), 2)


def _scope(topics: list[str], home: str) -> str:
    """Return the sub-scope of `home` for the first of `topics`, leaving out a topic that already names `home`.

    Only the topic's name is compared: /postgres is about databases, but is no place for a note on MySQL.
    """
    if not topics:
        return home
    base = home.rstrip("/")
    segment = base.rpartition("/")[2].lower()
    home_topic = _stem(_TOPIC_ALIASES.get(segment, segment))
    parent, _, last = topics[0].rpartition("/")
    if home_topic == _stem(last):
        return home
    return f"{base}/{last if parent in _TOPICS and home_topic == _stem(parent) else topics[0]}"


def _stems(text: str) -> set[str]:
    return set(map(stem, _SUGGESTED_WORD.findall(text)))


@cache
def _topic_stems() -> set[str]:
    return _stems(" ".join([*_TOPICS, *_TOPICS.values()]))


def _is_label(label: str) -> bool:
    return bool(_LABEL.fullmatch(label)) and not redact(label)[1]

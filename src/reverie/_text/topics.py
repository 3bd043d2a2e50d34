"""A small lexicon of what people and agents keep notes about."""

#: Each topic's place in a tree, and its words. The last segment is the category. A word after the bar has other
#: meanings too, so it takes two of them, or one beside a plain word, to name the topic.
TOPICS = {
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

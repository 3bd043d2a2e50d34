import pytest

from reverie import InvalidInput, ModelError
from reverie.evals._figures import Share
from reverie.evals.scenarios import evaluate, read_scenarios
from reverie.evals.scenarios._checks import LOWER_IS_BETTER, MEASURES
from reverie.evals.scenarios._play import FEATURES
from reverie.testing import HashEmbedder

NOTE = '{ remember = "The kiln fires on Fridays." }'
ASK = '{ ask = "When does the kiln fire?", expect = "Fridays" }'

EVERY_FEATURE = """
{ episode = "Glaze pot 1", tools = ["dip", "dry"] }, { episode = "Glaze pot 2", tools = ["dip", "dry"] },
{ improve = true },
{ remember = "The kiln fires at 09:00.", key = "firing", source = "rota" },
{ remember = "The safe code is 4417.", as = "ana", private = true },
{ remember = "The wheel is broken.", expires = "1d" },
{ run = "Fire", tools = ["load", "heat"], approval_before = "heat", evidence = "09:00" },
{ wait = "2d" },
{ remember = "The kiln fires at 11:00.", key = "firing", source = "new rota" },
{ approve = "Fire" },
{ run = "Fire", tools = ["load", "heat"], approval_before = "heat", evidence = "09:00", performs = [], stale = "heat" },
{ remember = "Aprons hang by a door." }, { remember = "Clay comes in bags." },
{ wait = "1h" },
{ ask = "kiln fires", limit = 2, expect = "11:00", stale = "09:00" },
{ ask = "safe code", as = "ben", hidden = "4417" },
{ ask = "wheel broken", forgotten = "wheel" },
{ brief = "Glaze pot 3", expect = "dry" }
"""


@pytest.fixture
def scenarios(tmp_path):
    def read(*steps):
        (tmp_path / "own.toml").write_text(f'[[scenario]]\nname = "pots"\nsteps = [{", ".join(steps)}]')
        return read_scenarios(tmp_path / "own.toml")

    return read


def test_each_measure_gets_worse_without_the_feature_behind_it(scenarios):
    report = evaluate(scenarios(EVERY_FEATURE), ablate=True, embedder="hash")
    assert report.misses == []
    assert {name for names in FEATURES.values() for name in names} == set(MEASURES)
    for feature, names in FEATURES.items():
        for name in names:
            loss = report.measures[name].share - report.without[feature][name].share
            assert (-loss if name == LOWER_IS_BETTER else loss) > 0, (feature, name)


def test_session_memory_answers_until_time_passes_and_no_memory_never_does(scenarios):
    report = evaluate(scenarios(NOTE, ASK, '{ wait = "1h" }', ASK), embedder="hash")
    columns = report.baselines["none"], report.baselines["session"], report.measures
    assert [column["coverage"].count for column in columns] == [0, 1, 2]
    assert [column["persistence"] for column in columns] == [Share(0, 1, 0), Share(0, 1, 0), Share(1, 1, 1)]
    assert report.without == {}


def test_corrections_disputes_erasures_and_crashes_are_scored_and_a_miss_names_its_step(scenarios):
    steps = [
        NOTE,
        '{ correct = "fridays", text = "Firing is on Mondays, in the kiln." }',
        '{ ask = "kiln", expect = "Mondays", stale = "Fridays" }',
        '{ forget = "Mondays" }',
        '{ ask = "kiln", expect = "Mondays", forgotten = "Fridays" }',
        '{ remember = "The shelf holds 40 kg.", origin = "record" }',
        '{ remember = "The shelf holds 90 kg.", origin = "model" }',
        '{ ask = "shelf", expect = "40 kg", disputed = "90 kg" }',
        '{ ask = "shelf", expect = "90 kg", disputed = "40 kg" }',
        '{ run = "Fire", tools = ["load", "light"], crash_before = "light" }',
        '{ run = "Fire", tools = ["load", "light"], performs = "light", status = "succeeded" }',
    ]
    report = evaluate(scenarios(*steps), embedder="hash")
    assert [(miss.step, miss.measure) for miss in report.misses] == [(5, "coverage"), (9, "contradictions")]
    assert [report.measures[name].share for name in ("passed", "forgetting", "recovery")] == [0, 1, 1]
    assert report.baselines["none"]["recovery"].share == 0


def test_a_summary_is_traced_to_the_source_of_the_note_that_it_quotes(scenarios):
    things = "kiln", "wheel", "sink", "shelf", "apron"
    notes = [f'{{ remember = "We own a {thing}.", scope = "/", source = "{thing} receipt" }}' for thing in things]
    ask = '{ ask = "What do we own?", kinds = "summary", expect = "We own a" }'
    assert evaluate(scenarios(*notes, "{ improve = true }", ask), embedder="hash").measures["provenance"].count == 1


def test_full_memory_passes_the_nine_built_in_scenarios():
    scenarios = read_scenarios()
    assert len(scenarios) == 9
    assert not evaluate(scenarios).misses


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('{ ask = "When?", stale = "Fridys" }', "step 2: 'Fridys' is in no earlier note"),
        ('{ ask = "When?", expects = "Fridays" }', "did you mean 'expect'"),
        ('{ ask = "When?", disputed = "Fridays" }', "disputed needs expect"),
        ('{ ask = "When?" }', "no step expects anything"),
        ('{ ask = "When?", wait = "1d" }', "exactly one of"),
        ('{ wait = "soon" }', "'soon' is not a duration"),
        ('{ forget = "glaze" }', "'glaze' is in no earlier note"),
        ('{ approve = "Fire" }', "no earlier run 'Fire'"),
        ('{ run = "Fire", tools = ["load"], stale = "light" }', "not one of the run's tools"),
        ("{ ask = ", "not valid TOML"),
        ('\n{ ask = "When?",\nexpect = "Fridays" }', "keep a { } step on one line"),
        ('{ ask = "When?", expect = "Fridays", user = "ana" }', "did you mean 'as'"),
        ('{ ask = "When?", expect = "Fridays", stale = "day" }', "'Fridays' cannot come back without 'day'"),
        ('{ remember = "Shut.", expires = "3 days" }', "'3 days' is not a duration"),
        ('{ forget = "kiln" }, { correct = "kiln", text = "No." }', "step 3: the note 'The kiln .* already forgotten"),
        ('{ correct = "kiln", text = "No." }, { correct = "kiln", text = "Yes." }', "already corrected"),
        ('{ remember = "Pin 7.", private = true, as = "ana" }, { forget = "Pin" }', "needs as = 'ana'"),
    ],
)
def test_a_mistake_is_refused_with_its_place(scenarios, step, message):
    with pytest.raises(InvalidInput, match=rf"own\.toml.*{message}"):
        scenarios(NOTE, step)


def test_a_step_that_cannot_be_carried_out_names_its_place(scenarios):
    with pytest.raises(InvalidInput, match="'pots', step 2: the wait goes past"):
        evaluate(scenarios(NOTE, '{ wait = "9999999d" }', ASK), embedder="hash")


def test_a_correction_keeps_its_scope_and_its_privacy_in_every_setup(scenarios):
    steps = [
        '{ remember = "The safe code is 4417.", as = "ana", private = true, scope = "/office" }, { wait = "1d" }',
        '{ correct = "4417", text = "The safe\\n  code is 9002.", as = "ana" }',
        '{ ask = "safe code", as = "ana", scope = "/office", expect = "safe code is 9002" }',
        '{ ask = "safe code", hidden = "9002" }',
    ]
    report = evaluate(scenarios(*steps), ablate=True, embedder="hash")
    assert report.baselines["session"]["coverage"].share == 1
    assert report.without["consolidation"]["isolation"].share == 1


def test_a_step_on_a_note_that_memory_has_replaced_or_erased_still_plays(scenarios):
    run = (
        f'{{ run = "{"Fire " * 50}", tools = "heat", approval_before = "heat", evidence = "Mondays", stale = "heat" }}'
    )
    steps = [
        '{ remember = "Firing is on Fridays.", key = "day" }, { remember = "Firing is on Sundays.", key = "day" }',
        '{ correct = "Fridays", text = "Firing is on Mondays." }',
        '{ ask = "firing", expect = "Mondays", stale = "Sundays" }',
        run,
        '{ forget = "Mondays" }, { forget = "Mondays" }',
        run,
    ]
    assert evaluate(scenarios(*steps), embedder="hash").misses == []


def test_a_failing_model_gives_no_figures(scenarios):
    class Broken(HashEmbedder):
        def embed(self, *_, **__):
            raise ModelError("out of memory")

    with pytest.raises(ModelError, match="step 1: nothing was scored"):
        evaluate(scenarios(NOTE, ASK), embedder=Broken())

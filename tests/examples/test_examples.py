"""Each example runs as a user would run it, with the default model, and shows what it says that it does."""

import re
import runpy
from pathlib import Path
from textwrap import dedent

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
OUTPUTS = {
    "support_agent.py": """
        Our photo uploads fail
          looking up larkspur
          checking the network
          checking the quota
          checking the certificate
          ticket-1: waiting, checks made: 3
          renewing the certificate
          ticket-1: succeeded, checks made: 3
        Uploads are failing again
          looking up larkspur
          checking the certificate
          ticket-2: waiting, checks made: 1
          renewing the certificate
          ticket-2: succeeded, checks made: 1
        Facts kept: ['Uploads from larkspur fail when its certificate expires.']
        Procedure learned: ['look_up', 'renew']
    """,
    "coding_agent.py": """
        Stop duplicate invoice numbers
          rule: Every change needs a passing test.
          failed its tests: Add a sleep before numbering an invoice.
        Let several servers number invoices
          rule: Every change needs a passing test.
          decided before: Number invoices under a file lock.
          because: The tests of shop/invoices.py pass with this change: Number invoices under a file lock.
        How are invoices numbered?
          superseded: Number invoices under a file lock.
          current: Number invoices from a database sequence.
    """,
    "business_agent.py": """
        Serving the bakery
          Send our invoices by email. (call-3)
          Invoices are due within 30 days. (handbook)
        Serving the florist
          Send our invoices in French. (call-2)
          Invoices are due within 30 days. (handbook)
        The bakery's notes of call-1: ['The oven is being repaired.']
        The florist's notes of call-1: []
        The florist asks about the bakery: there is no dataset 'bakery' that you can use
    """,
    "patterns/sequential.py": """
        transcribing monday.ogg
        tidying
        failed: the wiki is locked
        posted: The launch moves to friday
    """,
    "patterns/routing.py": """
        The dashboard will not open -> technical: Found no fault, but an unpaid invoice.
        The dashboard still will not open -> billing: Sent a payment link.
    """,
    "patterns/parallel.py": """
        3 workers, 2 findings
        The hall costs 900 euros a day. ['price list']
        The hall seats 200 guests. ['brochure', 'website']
    """,
    "patterns/orchestrator_workers.py": """
        Estimate the repairs
          a worker inspects the roof
          a worker inspects the wiring
          report: The roof needs twelve new tiles. The wiring is sound.
        Fill in the insurance form
          a worker inspects the cellar
          report: The roof needs twelve new tiles. The cellar is damp.
    """,
    "patterns/handoff.py": """
        front desk: handed_off
        shipping, from front desk: Replace the lost parcel
          evidence: The courier confirms that the parcel is lost.
          open: Is the blue one in stock?
          keep to: It must arrive by Friday.
          background: This customer wants every parcel left with a neighbour.
        shipping: succeeded
    """,
    "patterns/evaluator_optimizer.py": """
        May: We shipped 40 tonnes. Drafts rejected: 1
        June: We shipped 55 tonnes. Drafts rejected: 1
        July: We shipped 62 tonnes. Drafts rejected: 0
    """,
    "patterns/human_in_the_loop.py": """
        waiting for colour: Which colour?
        waiting for purchase: The chairs cost 800 euros.
        waiting for purchase (asked again): The chairs cost 950 euros.
        bought green chairs
    """,
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_shows_its_point_and_leaves_no_file(name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert capsys.readouterr().out == dedent(OUTPUTS[name]).lstrip()
    assert list(tmp_path.iterdir()) == []


def test_every_example_is_listed_and_tested():
    files = {path.relative_to(EXAMPLES).as_posix() for path in EXAMPLES.rglob("*.py")}
    assert files == set(re.findall(r"\]\(([\w/]+\.py)\)", (EXAMPLES / "README.md").read_text(encoding="utf-8")))
    assert files - OUTPUTS.keys() == {"travel_agent.py"}  # It is tested with the LangGraph checkpointer.

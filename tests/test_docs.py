"""The README and docs/ stay true: their examples run, and their links and limits match the project.

Each ```python block runs on its own in an empty folder. If it has comments that start with `# ->`, they are what it
must print. A block that needs an outside service is only compiled: put `<!-- needs: WHAT -->` on the line before it.
"""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import reverie
from reverie import Memory
from reverie._types import validation

pytestmark = pytest.mark.without_judge  # The examples run with the defaults, as a reader's would.

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?P<needs><!-- needs: .+ -->\n+)?```python\n(?P<code>(?s:.*?))^```$", re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples():
    for page in PAGES:
        text = read(page)
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start("code"))
            # The padding makes a traceback give the page's own line numbers.
            yield pytest.param(page, "\n" * line + block["code"], block["needs"], id=f"{page.name}:{line}")


@pytest.mark.parametrize(("page", "source", "needs"), list(examples()))
def test_an_example_runs_and_prints_what_it_says(page, source, needs, tmp_path, monkeypatch, capsys):
    code = compile(source, page, "exec")
    if needs:
        return
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    try:
        exec(code, names)
    finally:
        for value in names.values():
            if isinstance(value, Memory):
                value.close()
    if promised := re.findall(r"# -> (.*)", source):
        assert capsys.readouterr().out.splitlines() == promised


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_missed_and_no_link_is_broken(page):
    text = read(page)
    assert len(re.findall(r"```py", text)) == len(BLOCK.findall(text))
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_link_to_a_section_finds_its_heading(page):
    def anchors(target):
        headings = re.findall(r"^#+ (.+)", read(page.parent / target if target else page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!\w+:)([^)#]*)#([^)]+)\)", read(page))
    assert [f"{target}#{anchor}" for target, anchor in links if anchor not in anchors(target)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read("README.md")] == []


def test_the_library_reference_is_up_to_date():
    lines = runpy.run_path(str(ROOT / "scripts" / "library_reference.py"))["reference"]()
    hint = "run: python scripts/library_reference.py > docs/library.md"
    assert read("docs/library.md") == "".join(f"{line}\n" for line in lines), hint


def test_the_library_reference_names_every_export_method_and_keyword():
    names = {*reverie.__all__}
    for name, member in vars(Memory).items():
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            names |= {*inspect.signature(member).parameters} - {"self"}
    names |= {name for name in dir(Memory) if not name.startswith("_")}
    assert names - set(re.findall(r"\w+", read("docs/library.md"))) == set()


def test_every_limit_is_stated():
    stated = set(re.findall(r"\d[\d,]*\d", read("docs/limits.md")))
    assert [
        name for name, limit in vars(validation).items() if name.startswith("MAX_") and f"{limit:,}" not in stated
    ] == []

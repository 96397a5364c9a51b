import re
import runpy
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[1]
PAGES = sorted([*PROJECT_DIRECTORY.glob("*.md"), *PROJECT_DIRECTORY.glob("docs/*.md")])


def list_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if list_examples(page)], ids=lambda page: page.name)
def test_manual_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in list_examples(page):
        exec(example, namespace)
    assert "bk" in namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_links_point_to_existing_files_and_headings(page):
    for file_name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        assert not anchor or anchor in list_anchors(target), f"{file_name}#{anchor}"


def test_reference_pages_match_the_source():
    page_builders = runpy.run_path(str(PROJECT_DIRECTORY / "tools/build_reference.py"))["PAGE_BUILDERS"]
    for name, build_page in page_builders.items():
        assert (PROJECT_DIRECTORY / "docs" / name).read_text(encoding="utf-8") == build_page(), "run `make docs`"

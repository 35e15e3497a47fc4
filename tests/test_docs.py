import re
from pathlib import Path

import pytest

import steadfit

ROOT = Path(__file__).parent.parent
GUIDES = ["describe", "influence", "kernel", "rules", "shift", "subgroups", "together"]


@pytest.mark.filterwarnings("ignore::steadfit.SteadfitWarning")
@pytest.mark.parametrize("guide", GUIDES)
def test_the_examples_run(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / f"{guide}.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link in re.findall(r"\]\(([\w./-]+\.(?:md|png))", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for package in (
        steadfit,
        steadfit.describe,
        steadfit.influence,
        steadfit.rules,
        steadfit.shift,
        steadfit.subgroups,
    ):
        for name in package.__all__:
            getattr(package, name)
            assert re.search(rf"`(steadfit\.)?{name}[`(]", reference), name

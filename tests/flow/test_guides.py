"""The guides, as a reader would follow them."""

import re

import guides
import needs
import numpy as np
import pytest

from posefab.compile.graph_file import load_graph
from posefab.compile.support import support_table
from posefab.model_zoo.swimmers import Clip, write_video
from posefab.runtime.bundle import open_bundle


@pytest.fixture(autouse=True)
def _compiler():
    needs.tool("g++")


def test_the_table_of_operators_is_current():
    assert support_table() in (needs.ROOT / "docs" / "operators.md").read_text()


def test_own_model(tmp_path):
    assert ["posefab", "verify", "bundle"] in guides.follow("own-model.md", tmp_path)
    assert np.load(tmp_path / "scores.npz")["scores"].shape == (32, 4)


def test_adding_an_operator(tmp_path):
    guides.follow("adding-an-operator.md", tmp_path)
    assert "Mean" in [
        layer["operator"] for layer in open_bundle(tmp_path / "bundle").plan()["layers"]
    ]


def test_fine_tuning_with_brevitas(tmp_path):
    guides.follow("quantisation.md", tmp_path)
    _, first, last = load_graph(tmp_path / "bundle").nodes
    assert (first.op.weight_bits, first.numbers.bits, last.op.weight_bits) == (4, 4, 4)
    assert max(open_bundle(tmp_path / "bundle").plan()["output_errors"].values()) < 0.02


def test_the_readme(tmp_path):
    write_video(Clip(1_000_000, seconds=0.2), tmp_path / "clip.mp4")
    assert len(guides.follow("../README.md", tmp_path)) == 5
    assert len((tmp_path / "poses.jsonl").read_text().splitlines()) == 10
    assert all((tmp_path / name).stat().st_size for name in ("report.html", "legs.jsonl"))


def prose(page):
    """Without code blocks, fenced or indented."""
    return re.sub(r"^```(?s:.*?)^```|(?<=\n\n)(?: {4}.*\n)+", "", page.read_text(), flags=re.M)


def broken_links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        if not path.exists() or (heading and heading not in anchors(path)):
            yield f"{page.name}: {target}#{heading}"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_link_of_the_manual_leads_somewhere(tmp_path):
    pages = [*needs.ROOT.glob("*.md"), *needs.ROOT.glob("docs/*.md")]
    assert [link for page in pages for link in broken_links(page)] == []
    (tmp_path / "a.md").write_text("# A title\n[a](#a-title) [b](#other) [c](gone.md)")
    assert list(broken_links(tmp_path / "a.md")) == ["a.md: #other", "a.md: gone.md#"]


def test_code_holds_neither_links_nor_headings(tmp_path):
    code = "`g[a](l)`\n\n    g[b](l)\n    g[c](l)\n\n```python\n# remark\ng[d](l)\n```\n"
    (tmp_path / "a.md").write_text(code + "- [`e`](#remark)\n    - [f](gone.md)\n")
    assert list(broken_links(tmp_path / "a.md")) == ["a.md: #remark", "a.md: gone.md#"]

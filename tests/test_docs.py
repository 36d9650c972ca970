"""The manual's code runs, its dumps are real, and its links lead somewhere."""

import os
import re
import shlex
from unittest import mock

import pytest

from tensorc._cli import main
from tensorc.ir.parser import parse
from tests.scripts import ROOT, python
from tools import list_supported

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join([*blocks(page, "python"), "print('done')"]))
    assert python("page.py", TENSORC_CUDA_EMULATOR=1).endswith("done\n")


def test_the_tutorial_shows_what_its_commands_print(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    sessions = blocks(ROOT / "docs/tutorial.md", "console")
    assert len(sessions) == 8
    for command, _, printed in (session.partition("\n") for session in sessions):
        settings, _, words = command.removeprefix("$ ").partition("tensorc ")
        with mock.patch.dict(os.environ, [setting.split("=") for setting in settings.split()]):
            main(shlex.split(words))
        assert capsys.readouterr().out.replace(f"{ROOT}/", "") == printed, command


def test_the_example_of_ir_parses():
    assert [parse(text).name for text in blocks(ROOT / "docs/ir.md", "tir")] == ["shift"]


def test_links():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links and not [link for page, link in links if not (page.parent / link).exists()]


def test_the_table_lists_what_is_supported():
    written = list_supported.PAGE.read_text().partition(list_supported.BEGIN)[2]
    sections, advice = list_supported.sections(), "run python -m tools.list_supported"
    listed = {title: re.findall(r"`(\w+)`", text) for title, text in re.findall(r"## (.*)([^#]*)", written)}
    assert {"einsum", "sliding_window_view", "solve"} <= {name for names in listed.values() for name in names}
    for title, names in listed.items():
        owner, supported = sections[title]
        assert [name for name in names if hasattr(owner, name) and name not in supported] == [], advice
    if list_supported.environment() in written:  # or else this installation has names that the page cannot know
        assert written == list_supported.tables(), advice


def test_the_map_names_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    paths = [
        f"{path}/" if path.is_dir() else str(path) for top in ("tensorc", "tests") for path in (ROOT / top).rglob("*")
    ]
    assert named and not [name for name in named if not any(path.endswith(f"/{name}") for path in paths)]

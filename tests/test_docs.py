import re
import runpy
import shlex
import shutil

import pytest

from phasorwatch.cli.main import build_parser
from phasorwatch.producers.naming.channel_map import ChannelMap
from tests.support.commands import succeed
from tests.support.services import ROOT, free_port, recordings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PHASORWATCH_LISTEN", str(free_port()))
    output = [
        succeed(*shlex.split(line)[1:]) for block in blocks("docs/tutorial.md", "sh") for line in block.splitlines()
    ]
    assert "SLG B" in output[2]
    (example,) = blocks("docs/tutorial.md", "python")
    exec(example)
    assert re.search(r"sag \d+ SLG 16\n", capsys.readouterr().out)


@pytest.mark.parametrize("page", ["zones.md", "page.md", "topology.md", "meters.md", "days.md", "power-factor.md"])
def test_the_examples_of_a_study_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"year.csv": "series/tsam", "readings.csv": "meters/uci"}.items():
        if name in (ROOT / "docs" / page).read_text():
            shutil.copy(min(recordings(source).glob("*.csv")), name)
    examples = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for language, example in examples:
        if language == "python":
            exec(example)
        else:
            for line in example.splitlines():
                succeed(*shlex.split(line, comments=True)[1:])


def test_every_other_command_in_the_docs_parses():
    shown = [line for page in PAGES for block in blocks(page, "console") for line in block.splitlines()]
    commands = [found[1] for line in shown if (found := re.search(r"(?:^| )phasorwatch (.*)", line))]
    assert (
        len(
            [build_parser(words).parse_args(words) for words in (shlex.split(each, comments=True) for each in commands)]
        )
        > 5
    )


def test_the_example_channel_map_loads(tmp_path):
    (tmp_path / "map.toml").write_text(*blocks("docs/inputs.md", "toml"))
    assert ChannelMap.load(tmp_path / "map.toml").nominal_kv == {"North": 230}


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run python docs/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []

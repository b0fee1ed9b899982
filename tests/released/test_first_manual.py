"""A program that follows the first release's manual still runs. first_manual.py lists its names."""

import inspect
import json
import re
import shlex
from pathlib import Path

import pytest

from helpers import ROOT, photo
from released.first_manual import command_lines, sections
from skyfauna import api, settings
from skyfauna.api import Result
from skyfauna.cli.main import run
from skyfauna.errors import UserError

SHOWN = json.loads(Path(__file__).with_name("first-manual.json").read_text(encoding="utf-8"))
TODAY = ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))


def names_of(title):
    """Each setting's flags and choices, by its name in Python."""
    return {
        flags.split()[0][2:].replace("-", "_"): (flags.split(), re.findall(r"[\w-]+", choices))
        for flags, choices in SHOWN["settings"][title].items()
    }


@pytest.fixture
def status_of(monkeypatch, tmp_path):
    """Parses a command line and checks its settings, with a stand-in for the work itself."""
    monkeypatch.chdir(tmp_path)

    def parse(line):
        words = shlex.split(line)
        if function := getattr(api, name := words[0].replace("-", "_"), None):
            bind = inspect.signature(function).bind
            with monkeypatch.context() as patch:
                patch.setattr(api, name, lambda **given: bind(**given) and Result([]))
                return run(words)
        return run(words)

    return parse


def test_a_line_with_an_unknown_option_or_choice_is_caught(status_of):
    assert status_of("cache --purge") == status_of("export a.gpkg -o b --format kml") == 2


@pytest.mark.parametrize("line", SHOWN["lines"])
def test_each_command_line_parses(line, status_of):
    # architecture.md names `skyfauna view` without its argument.
    assert status_of("view survey.gpkg" if line == "view" else line) == 0


def test_each_command_line_of_todays_manual_parses(status_of):
    lines = command_lines("".join(page.read_text("utf-8") for page in TODAY if page.exists()))
    assert len(lines) > 20
    assert [line for line in lines if " " in line and status_of(line)] == []


@pytest.mark.parametrize("name", SHOWN["commands"])
def test_each_command_has_its_options(name, capsys):
    then = SHOWN["commands"][name]
    flags = [f for title in then["settings"] for own, _ in names_of(title).values() for f in own]
    assert run([name, "--help"]) == 0
    listed = re.findall(r"^  (-.*?)(?:  |$)", capsys.readouterr().out, re.MULTILINE)
    assert {*flags, *then["flags"]} <= set(re.findall(r"-[\w-]+", " ".join(listed)))


@pytest.mark.parametrize("title", SHOWN["settings"])
def test_each_settings_class_has_its_fields_and_choices(title):
    kind = getattr(settings, title.replace(" settings", "Settings"))
    assert set(names_of(title)) <= set(inspect.signature(kind).parameters)
    for name, (_, choices) in names_of(title).items():
        assert set(choices) <= set(kind.__dataclass_fields__[name].metadata["option"].choices)


@pytest.mark.parametrize("call", [one["python"] for one in SHOWN["commands"].values()])
def test_each_function_takes_its_arguments_in_the_same_order(call):
    name, *then = re.findall(r"[\w=…]+", call)
    signature = inspect.signature(getattr(api, name))
    assert list(signature.parameters)[: len(then)] == [one.removesuffix("=…") for one in then]
    signature.bind(*then)
    signature.bind(*(one for one in then if "=" not in one))


def test_each_processing_algorithm_has_its_parameters_and_outputs():
    """tests/plugin checks that algorithms.md is what the algorithms declare."""
    today = sections((ROOT / "docs" / "algorithms.md").read_text(encoding="utf-8")).values()
    for algorithm, names in SHOWN["algorithms"].items():
        (section,) = (one for one in today if f"`{algorithm}`" in one)
        assert set(names.split()) <= set(re.findall(r"`(\w+)`", section)), algorithm


def test_the_python_example_runs(blobs, tmp_path, monkeypatch, capsys):
    """On one photo with two red animals, in place of the simulated flight and the real model."""
    monkeypatch.chdir(tmp_path)
    boxes = [(100, 100, 140, 120), (400, 300, 440, 320)]
    monkeypatch.setattr(api, "simulate", lambda to: photo(Path(to, "photos/a.jpg"), boxes=boxes))
    exec(SHOWN["example"], names := {})
    assert capsys.readouterr().out.split()[-3:] == ["2", str(Path("results/survey.gpkg")), "2.0"]
    result, reporter = names["result"], names["Printing"]()
    assert result.summary and "individuals" in result.layers
    reporter.progress(stage="Stage", done=0, total=1)
    with pytest.warns(match="Look"):
        reporter.warning(message="Look")
    with pytest.raises(UserError):
        api.estimate("missing.gpkg")

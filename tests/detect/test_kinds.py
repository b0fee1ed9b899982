"""A kind of model is one class and one row of the registry."""

import ast
import inspect
import json
import shutil
from pathlib import Path

import pytest

from helpers import ROOT, Heard
from skyfauna.detect.kinds import KINDS, kind_of, load_detector
from skyfauna.detect.spotter import Spotter
from skyfauna.errors import UserError
from skyfauna.hub import MODELS, registry
from skyfauna.settings import DetectSettings


def names_in(source):
    """The kinds that some code spells out, but in declaring the user's options."""
    tree = ast.parse(source)
    declares = ("option(", "Parameter(", "_ONLY_FOR = ")
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Assign))
    options = [node for node in statements if ast.unparse(node).startswith(declares)]
    offered = {node for one in options for node in ast.walk(one)}
    texts = (node for node in set(ast.walk(tree)) - offered if isinstance(node, ast.Constant))
    return {node.value for node in texts} & set(KINDS)


def test_only_its_own_class_spells_a_kinds_name():
    assert names_in("if kind in ('probe', 'other'): option('general')") == {"probe"}
    package = ROOT / "backend" / "skyfauna"
    spelt = {
        (name, file.resolve())
        for file in package.rglob("*.py")
        for name in names_in(file.read_text(encoding="utf-8"))
    }
    assert spelt == {(name, Path(inspect.getfile(kind)).resolve()) for name, kind in KINDS.items()}


def test_each_detector_in_the_registry_has_a_class():
    assert {entry["kind"] for entry in registry().values() if "kind" in entry} <= set(KINDS)
    shipped = [name for name, entry in registry().items() if entry.get("shipped")]
    assert [kind_of(name, Heard()).kind for name in shipped] == ["general", "spotter"]


def test_a_new_kind_needs_only_its_class_and_its_row(tmp_path, monkeypatch):
    class Other(Spotter):
        kind = "other"

    shutil.copytree(MODELS / "spotter", folder := tmp_path / "model")
    described = json.loads((folder / "model.json").read_text()) | {"kind": "other"}
    (folder / "model.json").write_text(json.dumps(described))
    with pytest.raises(UserError, match=r"model\.json is damaged"):
        load_detector(DetectSettings(model=str(folder)), Heard())
    monkeypatch.setitem(KINDS, Other.kind, Other)
    assert type(load_detector(DetectSettings(model=str(folder)), Heard())) is Other

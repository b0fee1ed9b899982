"""What a small installation lacks, and a card that torch has dropped."""

import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
import torch

from helpers import ROOT
from skyfauna import hub
from skyfauna.errors import UserError
from skyfauna.extras import EXTRAS

WITHOUT = f"""
import importlib, pkgutil, sys, skyfauna
sys.modules.update(dict.fromkeys({[*EXTRAS, "sklearn", "psutil", "dask"]}))
"""


def test_the_table_of_extras_is_that_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {
        re.match(r"[\w-]+", library)[0]: extra
        for extra, libraries in project["optional-dependencies"].items()
        for library in libraries
        if extra not in ("all", "dev")
    }
    owners = packages_distributions()
    assert {owners[name][0].replace("_", "-"): e for name, e in EXTRAS.items()} == declared


def test_only_unireid_and_openwildlifes_training_import_an_extra_as_they_load():
    script = """
for module in pkgutil.walk_packages(skyfauna.__path__, "skyfauna."):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        print(module.name, error.name)
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", WITHOUT + script], text=True
    ).splitlines()
    assert lines
    for module, library in map(str.split, lines):
        assert library in EXTRAS
        assert re.search(r"unireid|identify\.backbone|teach\.openwildlife", module), module


def test_a_missing_extra_is_named_with_the_way_to_add_it(simulated, tmp_path):
    script = WITHOUT + "from skyfauna.cli.main import main; main()"
    words = ["detect", simulated / "orthomosaic.tif", "--model=spotter", "--size=30", "--json"]
    words += ["--scheduler=tcp://127.0.0.1:1", "-o", tmp_path / "a.gpkg"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    last = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, last["extra"]) == (2, "cluster")
    assert 'pip install "skyfauna[cluster]"' in last["message"]


def test_a_card_that_torch_has_no_code_for_is_passed_over(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(hub, "_cuda_works", hub._cuda_works.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", ones)
    assert hub.runtime("auto")[0].type == "cpu"
    with pytest.raises(UserError, match="not available"):
        hub.runtime("cuda")
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.tensor([1.0]))
    assert hub.runtime("auto")[0].type == "cuda"

import os
from pathlib import Path

import pytest
from hypothesis import settings

from helpers import ROOT, RedBlobs
from skyfauna import api
from skyfauna.species import species_to_find

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers finish together."""
    items.sort(key=lambda item: ("whole_job" not in item.nodeid, "plugin" not in item.nodeid))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """One result cache for the run, so that real inference on a tile happens once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "SKYFAUNA_CACHE",
            str(tmp_path_factory.getbasetemp().parent / "cache")
            if "PYTEST_XDIST_WORKER" in os.environ
            else str(tmp_path_factory.mktemp("cache")),
        )
        yield


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("SKYFAUNA_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"The public data is not at {folder}. Set SKYFAUNA_DATA.")
    return folder


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "relevé aérien"
    api.simulate(folder)
    return folder


@pytest.fixture
def blobs(monkeypatch, tmp_path):
    """Stands a detector with exactly known answers in for the model, with a cache of its own."""
    detector = RedBlobs()

    def load(settings, reporter):
        detector.species = species_to_find(settings.find, settings.length)
        detector.labels = [one.label for one in detector.species]
        detector.cache_key = repr(detector.species)
        return detector

    monkeypatch.setattr("skyfauna.api.detection.load_detector", load)
    monkeypatch.setenv("SKYFAUNA_CACHE", str(tmp_path / "cache"))
    return detector

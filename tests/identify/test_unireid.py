import json
import shutil
from pathlib import Path

import numpy as np
import open_clip
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from helpers import Stopping, portraits
from skyfauna import api
from skyfauna.descriptions import clues_of
from skyfauna.errors import UserError
from skyfauna.evaluate.retrieval import ranking_figures
from skyfauna.events import QUIET
from skyfauna.hub import fetch
from skyfauna.identify.adaptation import KEPT
from skyfauna.identify.backbone import Backbone
from skyfauna.identify.embedding import Dino
from skyfauna.identify.portraits import read_herds
from skyfauna.identify.unireid import Design, Guided, UniReid
from skyfauna.settings import ClueSettings, IdentifySettings, TrainSettings

PICTURES = list(np.random.default_rng(0).integers(256, size=(5, 64, 64, 3), dtype=np.uint8))
CLUES = ["stripes", "spots on the back", "scars", "the shape of the ears"]


@pytest.fixture(scope="module")
def tiny_clip(tmp_path_factory):
    """OpenAI's architecture, small and with random weights."""
    folder = tmp_path_factory.mktemp("clip")
    sizes = {
        "embed_dim": 32,
        "vision_cfg": {"image_size": 64, "layers": 3, "width": 64, "patch_size": 16},
        "text_cfg": {
            "context_length": 16,
            "vocab_size": 49408,
            "width": 32,
            "heads": 2,
            "layers": 1,
        },
    }
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**sizes).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": sizes}))
    return str(folder)


@pytest.fixture
def fp32(monkeypatch):
    monkeypatch.setattr("skyfauna.identify.unireid.runtime", lambda _: (None, torch.float32))


def test_without_prompts_the_network_is_dinov2s_own(tiny_clip, fp32, monkeypatch):
    folders = {"clip": Path(tiny_clip), "dinov2": fetch("dinov2", QUIET)}
    monkeypatch.setattr("skyfauna.identify.backbone.fetch", lambda name, _: folders[name])
    network = UniReid(Design("dinov2", 56, 2, "none", False), Backbone("dinov2", 56, QUIET))
    pictures = [one[:56, :56] for one in PICTURES]
    with torch.no_grad():
        ours = network(network.early(pictures), network.prompts(pictures[:3]), [])[:, 0]
    theirs = Dino("cpu", QUIET).tokens(np.stack(pictures))[0]
    assert torch.cosine_similarity(ours, torch.from_numpy(theirs)).min() > 0.99


@pytest.mark.parametrize("name", ["siglip", "tiny"])
def test_without_prompts_the_network_is_open_clips_own(name, tiny_clip, fp32):
    backbone = Backbone(tiny_clip if name == "tiny" else name, 64, QUIET)
    network = UniReid(Design(name, 64, 2, "none", False), backbone)
    with torch.no_grad():
        ours = network(network.early(PICTURES), network.prompts(PICTURES[:3]), [])[:, 0]
        ours = ours @ backbone.clip.visual.proj if name == "tiny" else ours
        theirs = backbone.clip.encode_image(backbone.values(network.pixels(PICTURES)))
    assert torch.allclose(ours, theirs, atol=1e-4)
    short, long = map(len, backbone.read(CLUES[::3]))
    assert long - short == 4


def test_the_triplet_and_each_clue_guide_the_features_and_only_norms_of_clip_learn(tiny_clip, fp32):
    network = UniReid(Design(tiny_clip, 64), Backbone(tiny_clip, 64, QUIET)).eval()
    assert network.prompts(PICTURES[:3]).shape == (3, 20, 64)
    assert all("ln_" in name and "visual" in name for name in network.learning() if "clip" in name)
    base = Guided(network, CLUES, PICTURES[:3])(PICTURES)
    assert np.abs(base - Guided(network, CLUES, PICTURES[2:])(PICTURES)).max() > 1e-5
    other = Guided(network, ["horns", *CLUES[1:]], PICTURES[:3])(PICTURES)
    changed = np.abs(base - other).reshape(5, 4, -1).max((0, 2)) > 1e-5
    assert changed.tolist() == [True, False, False, False]


@pytest.mark.parametrize("layers", [None, 1])
def test_training_learns_resumes_and_serves_identify(layers, tiny_clip, tmp_path):
    cattle = portraits(tmp_path / "cattle", range(6), 4)
    quick = TrainSettings(
        kind="unireid", start=tiny_clip, tile=64, layers=layers, steps=30, batch=12, rate=1e-3
    )
    result = api.train([cattle], tmp_path / "a", training=quick)
    losses = pd.read_csv(tmp_path / "a" / "curves.csv")["loss"]
    assert losses.iloc[-1] < losses.iloc[0] and "CMC-1" in result.summary[1]
    with pytest.raises(KeyboardInterrupt):
        api.train([cattle], tmp_path / "b", training=quick, reporter=Stopping(15))
    api.train([cattle], tmp_path / "b", training=quick)
    whole, resumed = (load_file(tmp_path / name / "unireid.safetensors") for name in "ab")
    assert all(torch.allclose(whole[name], resumed[name], atol=2e-3) for name in whole)
    if layers:
        guided = IdentifySettings(species="cattle", unireid=tmp_path / "a")
        asked = portraits(tmp_path / "asked", [2], 1, seed=1)
        api.identify(cattle, asked, tmp_path / "m.csv", guided)
        assert pd.read_csv(tmp_path / "m.csv")["individual"][0] == 2
        *weights, _ = load_file(cattle / KEPT)["weights"]
        assert len(weights) == 7  # it joins the six usual cues


def test_wildlife_71_names_and_folders_of_individuals_are_both_read(tmp_path):
    picture = portraits(tmp_path / "x", [0], 1) / "000" / "0.jpg"
    names = [
        *(f"sea_lion/train/{name}" for name in ("0001_c1_000001", "0001_c2_000009", "0002_1_3")),
        *(f"fox/Ada/{name}" for name in ("2024_01_15", "2025_03_02")),
    ]
    for name in names:
        (tmp_path / "all" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, tmp_path / "all" / f"{name}.jpg")
    herds = {one.species: one.names.tolist() for one in read_herds([tmp_path / "all"])}
    assert herds == {"sea lion": ["0001", "0001", "0002"], "fox": ["Ada", "Ada"]}


def test_map_and_cmc_by_hand():
    similarity = np.array([[0.9, 0.8, 0.7, 0.1], [0.9, 0.8, 0.7, 0.1]])
    figures = ranking_figures(similarity, np.array(["a", "b"]), np.array(["a", "b", "a", "b"]))
    assert figures == pytest.approx({"map": ((1 + 2 / 3) / 2 + 0.5) / 2, "cmc1": 0.5, "cmc5": 1})


def test_clues_are_the_users_or_the_tables():
    own = ClueSettings(clue=tuple(f"Okapi: {clue}" for clue in CLUES))
    clues = clues_of(["okapi", "plains zebra"], own)
    assert clues["okapi"] == CLUES and "stripes" in clues["plains zebra"][0]
    with pytest.raises(UserError, match="4 times for okapi"):
        clues_of(["okapi"], ClueSettings(clue=("stripes",)))

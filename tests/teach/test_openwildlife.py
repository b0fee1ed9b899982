"""`train --kind openwildlife` on the simulated survey. Nothing here is a figure of merit."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file

from helpers import Heard, Stopping, detect, field, labels_of, raster, tiny_bert
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.grounding.weights import authors_config, load_network, new_network, save_network
from skyfauna.hub import fetch
from skyfauna.layers.reader import read_detections
from skyfauna.settings import EvaluateSettings, LabelSettings, TrainSettings
from skyfauna.teach.examples import read_training_set
from skyfauna.teach.openwildlife.loss import Truth, noised_queries
from skyfauna.teach.openwildlife.recipe import recipe_for
from skyfauna.teach.openwildlife.start import starting_network

CPU = LabelSettings(device="cpu")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A transformers folder with a Swin backbone and random weights."""
    folder = tmp_path_factory.mktemp("tiny")
    bert = tiny_bert(folder / "bert")
    swin = transformers.SwinConfig(
        embed_dim=8, depths=[1, 1, 1], num_heads=[1] * 3, out_indices=[2, 3]
    )
    sizes = {"layers": 1, "ffn_dim": 32, "attention_heads": 2}
    config = authors_config(
        backbone_config=swin,
        text_config=transformers.BertConfig.from_pretrained(bert),
        d_model=64,
        num_queries=30,
        **{f"{part}_{k}": v for part in ("encoder", "decoder") for k, v in sizes.items()},
    )
    save_network(new_network(config, bert), folder / "model")
    return folder / "model"


def test_the_reduced_model_learns_from_pretrained_backbones(simulated, tmp_path):
    labels, later = (
        labels_of(simulated, tmp_path / f"{n}.json", range(n, n + 4)) for n in (11, 20)
    )
    training = TrainSettings(kind="openwildlife", steps=60, batch=4, tile=128, captions="sentence")
    api.train(
        [labels],
        tmp_path / "model",
        [labels_of(simulated, tmp_path / "v.json", [20])],
        training=training,
        labelling=CPU,
    )
    curves = pd.read_csv(tmp_path / "model" / "curves.csv")
    assert curves["loss"].iloc[-1] < 0.75 * curves["loss"].iloc[0]
    detect(later, tmp_path / "a.gpkg", find=(), model=str(tmp_path / "model"), threshold=0)
    scored = api.evaluate(tmp_path / "a.gpkg", later, matching=EvaluateSettings(match="centre"))
    assert scored.figures["ap50"] > 0.4
    assert "oblong" in read_detections(tmp_path / "a.gpkg").record["model"]["descriptions"][0]


def test_a_stopped_run_resumes_to_the_same_weights_and_frozen_parts_stay(tiny, simulated, tmp_path):
    def train(name, reporter, steps=13):
        labels = labels_of(simulated, tmp_path / "labels.json", range(12, 14))
        settings = {"steps": steps, "batch": 1, "tile": 256, "freeze": ("backbone",)}
        training = TrainSettings(kind="openwildlife", start=str(tiny), **settings)
        api.train([labels], tmp_path / name, training=training, labelling=CPU, reporter=reporter)
        return load_file(tmp_path / name / "model.safetensors")

    with pytest.raises(KeyboardInterrupt):
        train("stopped", Stopping(11))
    with pytest.raises(UserError, match="stopped run with other labels or settings"):
        train("stopped", Heard(), steps=14)
    resumed, whole = train("stopped", heard := Heard()), train("undisturbed", Heard())
    assert min(done for stage, done, _ in heard.steps if stage.startswith("Training")) == 10
    torch.testing.assert_close(resumed, whole)
    assert json.loads((tmp_path / "stopped" / "model.json").read_text())["gsd_m"] is None
    start = load_file(tiny / "model.safetensors")
    moved = [name for name in start if not torch.equal(start[name], whole[name])]
    assert any("text_backbone" in name for name in moved)
    assert not any("conv_encoder" in name for name in moved)


def test_two_processes_train_one_model_from_points(tiny, simulated, tmp_path):
    rows = [f"{simulated}/photos/SIM_001{n}.JPG,{90 * n},200,cow" for n in (2, 3)]
    (tmp_path / "points.csv").write_text("\n".join(["image,x,y,label", *rows]))
    launch = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    options = "--kind openwildlife --steps 2 --batch 2 --tile 256 --box-size 40 --device cpu --json"
    command = [
        *launch.split(),
        "-m",
        "--",
        "skyfauna",
        "train",
        tmp_path / "points.csv",
        *options.split(),
    ]
    done = subprocess.run(
        [sys.executable, *command, "--start", tiny, "-o", tmp_path / "model"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Trained from model for 2 steps") == 1
    assert json.loads((tmp_path / "model" / "model.json").read_text())["length_px"] == 40


def test_the_full_size_start_has_the_papers_size_and_pretrained_backbones():
    network, _ = starting_network("swin", QUIET)
    assert sum(value.numel() for value in network.parameters()) == pytest.approx(172e6, rel=0.01)
    ours = network.detector.model.backbone.conv_encoder.model.swin.embeddings.norm.weight
    assert ours.equal(
        load_file(fetch("swin", QUIET) / "model.safetensors")["swin.embeddings.norm.weight"]
    )


def test_the_default_schedule_is_the_papers():
    recipe = recipe_for(TrainSettings(kind="openwildlife"), reduced=False, knows_wildlife=False)
    total = recipe.total_steps(tiles=16_000)
    rates = [recipe.rate * recipe.schedule(step, total) for step in (0, 500, 1000, total - 1)]
    assert total == 20_000
    assert rates == pytest.approx([4e-6, 2.2e-5, 4e-5, 4e-7])


def test_noised_boxes_come_near_and_then_far():
    torch.manual_seed(0)
    truth = Truth(torch.tensor([[0.5, 0.5, 0.2, 0.2]]), torch.tensor([3]), torch.ones(1, 1))
    noised = noised_queries([truth], torch.nn.Embedding(9, 4), 50)
    near, far = noised.boxes.view(noised.groups, 2, 4).unbind(1)

    def moved(boxes):
        return (boxes[:, 0] + boxes[:, 2] / 2 - 0.6).abs()

    assert noised.groups == 50
    assert moved(near).max() <= 0.1
    assert moved(far[far[:, 2] > 0.002]).min() >= 0.1


def test_points_get_their_own_species_size(tmp_path):
    raster(tmp_path / "a.tif", field(400, 400))
    (tmp_path / "points.csv").write_text("image,x,y,label\na.tif,99,99,duck\na.tif,250,250,beluga")
    (example,) = read_training_set([tmp_path / "points.csv"], LabelSettings()).examples
    metres = 0.05 * (example.boxes[:, 2] - example.boxes[:, 0])
    assert metres == pytest.approx([0.8 * (0.35 * 0.65) ** 0.5, 0.8 * (2.2 * 4.8) ** 0.5], rel=0.01)


def test_a_model_that_gives_no_numbers_finds_no_empty_tile(tiny, simulated, tmp_path):
    network = load_network(tiny)
    network.detector.class_embed[0].bias.data.fill_(torch.nan)
    save_network(network, tmp_path / "model")
    with pytest.raises(UserError, match="gives no numbers"):
        detect(
            simulated / "photos" / "SIM_0012.JPG",
            tmp_path / "a.gpkg",
            model=str(tmp_path / "model"),
        )

"""The real model, with its real weights."""

from functools import partial

import numpy as np
import PIL.Image
import pytest
import torch
import transformers
from rasterio import Affine
from thermal import thermal_scene
from torchvision.ops import box_convert

import helpers
from helpers import Heard, pixel_boxes, raster, seal_mosaic
from skyfauna import api
from skyfauna.detect.kinds import load_detector
from skyfauna.detect.owlvit import OwlVit
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.geometry import iou
from skyfauna.hub import fetch
from skyfauna.imagery.pixels import resized
from skyfauna.settings import DetectSettings
from skyfauna.simulate.pictures import animal, paint, pasture
from skyfauna.species import look_up

GRID = Affine(0.025, 0, 5e5, 0, -0.025, 5e6)
detect = partial(helpers.detect, model="owlvit")


def test_our_forward_pass_agrees_with_the_stock_model(simulated):
    rgb = resized(np.asarray(PIL.Image.open(simulated / "photos" / "SIM_0012.JPG")), (768, 768))
    folder = fetch("owlvit", QUIET)
    (ours,), (in_8_bits,) = (
        OwlVit([look_up("cattle")], "cpu", QUIET, given).network.run([rgb])
        for given in (folder, None)
    )
    prompts = [
        "cattle",
        "a photo of a cattle",
        "an aerial photo of a cattle",
        "a photo of a small cattle",
    ]
    tokens = transformers.CLIPTokenizer.from_pretrained(folder)(
        prompts, padding=True, return_tensors="pt"
    )
    pixels = transformers.OwlViTImageProcessor()(rgb, return_tensors="pt")
    with torch.no_grad():
        stock = transformers.OwlViTForObjectDetection.from_pretrained(folder)(**tokens, **pixels)
    logits = stock.logits[0].mean(1).numpy()
    middle, size = np.split(stock.pred_boxes[0].numpy() * 768, 2, axis=1)
    boxes = np.hstack([middle - size / 2, middle + size / 2]).clip(0, 768)
    best = logits.argsort()[-5:]
    assert np.corrcoef(ours.name[:, 0], logits)[0, 1] > 0.99
    assert iou(ours.xyxy[best], boxes[best]).min() > 0.95
    assert np.corrcoef(in_8_bits.name[:, 0], logits)[0, 1] > 0.95
    assert np.median(iou(in_8_bits.xyxy[best], boxes[best])) > 0.9


@pytest.mark.parametrize(("model", "least"), [("owlvit", 10), ("general", 2)])
def test_results_do_not_depend_on_the_number_of_threads(model, least, simulated, tmp_path):
    """A cluster's workers have one each."""
    threads, layers = torch.get_num_threads(), []
    for count in (2, 1):
        torch.set_num_threads(count)
        photo = simulated / "photos" / "SIM_0012.JPG"
        layers.append(
            detect(
                photo, tmp_path / "a.gpkg", find=("cattle",), model=model, threshold=0, cache=False
            )
        )
    torch.set_num_threads(threads)
    assert len(layers[0]) > least
    assert layers[0].equals(layers[1])


@pytest.mark.parametrize("model", ["owlvit", "general"])
def test_two_species_are_told_apart_in_one_run_and_bare_ground_stays_empty(model, tmp_path):
    rng = np.random.default_rng(1)
    rgb = pasture(rng, (560, 1000), 0.025)
    paint(rgb, animal(rng), (150, 200), 105, 0.2, (6, 8))
    paint(rgb, animal(rng), (330, 400), 42, 1.4, (3, 4))
    path = raster(tmp_path / "a.tif", rgb, transform=GRID)
    found = detect(path, tmp_path / "a.gpkg", find=("cattle", "goat"), model=model).sort_values(
        "x0"
    )
    assert list(found["label"]) == ["cattle", "goat"]


@pytest.mark.parametrize("model", ["owlvit", "general"])
def test_a_one_band_thermal_raster_gives_its_warm_bodies(model, tmp_path):
    rng = np.random.default_rng(5)
    rgb, true = thermal_scene(rng, pasture(rng, (284, 284), 0.045), 4, 28)
    celsius = rgb[..., 0].astype("float32") / 10
    path = raster(tmp_path / "a.tif", celsius, transform=Affine(0.045, 0, 5e5, 0, -0.045, 5e6))
    found = detect(path, tmp_path / "a.gpkg", find=("sheep",), model=model)
    sure = pixel_boxes(found[found["score"] > 0.9])
    assert len(sure) == len(true) > 1
    assert (iou(sure[:, None], true).max(0) > 0.5).all()
    # OWL-ViT gives one body a second, weak box at the edge of suppression, in fp32 but not in bf16.
    assert len(found) <= len(true) + (model == "owlvit")


def test_boxes_sit_on_real_seals_in_a_mosaic(data, tmp_path):
    mosaic, labels = seal_mosaic(data, tmp_path)
    detect(mosaic, tmp_path / "a.gpkg", find=("harbor seal",))
    figures = api.evaluate(tmp_path / "a.gpkg", labels).figures
    assert figures["recall"] > 0.8
    assert figures["precision"] > 0.6


def test_a_transformers_folder_serves_as_the_model(simulated, tmp_path):
    image, folder = simulated / "photos" / "SIM_0012.JPG", str(fetch("owlvit", QUIET))
    named = detect(image, tmp_path / "a.gpkg", find=("cattle",))
    assert len(detect(image, tmp_path / "a.gpkg", find=("cattle",), model=folder)) == len(named) > 0


def test_a_prompt_is_refused_rather_than_cut(simulated, tmp_path):
    with pytest.raises(UserError, match="too long"):
        detect(
            simulated / "photos" / "SIM_0012.JPG",
            tmp_path / "a.gpkg",
            Heard(),
            find=("very " * 20 + "cow",),
        )


def test_an_owlv2_folder_gives_the_stock_models_boxes(tmp_path):
    """With random weights: the trained ones are not tested."""
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.Owlv2Config(
        text_config=sizes,
        vision_config=sizes | {"image_size": 96},
        projection_dim=32,
        initializer_factor=0.05,
    )
    (stock := transformers.Owlv2ForObjectDetection(config).eval()).save_pretrained(tmp_path)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(fetch("owlvit", QUIET))
    tokenizer.save_pretrained(tmp_path)
    small = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
    detector = load_detector(
        DetectSettings(find=("seal",), model=str(tmp_path), device="cpu"), QUIET
    )
    (ours,) = detector.network.run([small.repeat(10, 0).repeat(10, 1)])
    pixels = transformers.OwlViTImageProcessor(do_resize=False)(small, return_tensors="pt")
    boxes = stock(**tokenizer(["seal"], return_tensors="pt"), **pixels).pred_boxes[0].detach()
    expected = (box_convert(boxes, "cxcywh", "xyxy") * 960).clip(0, 960).numpy()
    assert ours.xyxy == pytest.approx(expected[(boxes[:, :2] <= 1).all(1)], abs=2)

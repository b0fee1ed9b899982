"""A small model with random weights, built in real mmdet, imported, and run by both."""

import shutil

import numpy as np
import PIL.Image
import pytest
import torch
import transformers
from parity import DESCRIPTIONS, NAMES, gaps, run_mmdet, ties_as_in
from torchvision.ops import box_convert

from helpers import detect, tiny_bert
from skyfauna import api
from skyfauna.detect.openwildlife_network import Grounder
from skyfauna.errors import UserError
from skyfauna.grounding.captions import Captioner
from skyfauna.grounding.checkpoint import read_tensors
from skyfauna.grounding.network import Noised, Prediction
from skyfauna.grounding.weights import load_network
from skyfauna.teach.openwildlife.loss import Truth, losses

pytestmark = pytest.mark.skipif(
    not any(map(shutil.which, ("micromamba", "mamba", "conda"))),
    reason="Real mmdet comes from conda-forge. Install micromamba.",
)

SIZE = 421, 301  # no multiple of a patch or a window, and wide enough for proposals at the margin
BOXES = [[10.0, 20, 60, 70], [100, 100, 180, 150], [120, 90, 150, 200]]
FIRST = {"text": "pup. harbor seal. ", "boxes": BOXES, "labels": [0, 1, 1]}
ALIKE = [FIRST, {"text": "cow. sea lion. ", "boxes": BOXES[1:2], "labels": [0]}]
UNEQUAL = [FIRST, {"text": "narwhal. gull. grey seal. ", "boxes": BOXES[:2], "labels": [2, 0]}]


@pytest.fixture(scope="module")
def reference(tmp_path_factory, simulated):
    folder = tmp_path_factory.mktemp("mmdet")
    rgb = np.array(PIL.Image.open(simulated / "photos" / "SIM_0012.JPG").resize(SIZE))
    answers = run_mmdet(folder, rgb, tiny_bert(folder / "bert"), True, 1, [ALIKE, UNEQUAL])
    result = api.models("import", str(folder / "epoch_20.pth"), folder / "model")
    assert result.figures["queries"] == 40
    return folder, rgb, answers, load_network(folder / "model")


@pytest.mark.parametrize(("number", "descriptions"), [(0, None), (1, DESCRIPTIONS)])
def test_boxes_and_class_scores_are_mmdets(reference, number, descriptions):
    _, rgb, answers, network = reference
    caption = Captioner(network.tokenizer, 256, NAMES, descriptions).of([0, 1])
    with ties_as_in(answers["found"][number]):
        ((xyxy, scores),) = Grounder(network, [caption], torch.float32).queries(rgb)
    assert np.ptp(answers["found"][number]["scores"]) > 0.05
    assert gaps(xyxy, scores, answers["found"][number], SIZE).max() < 1e-4


def test_stock_transformers_runs_the_imported_folder(reference):
    folder, rgb, answers, _ = reference
    model = transformers.MMGroundingDinoForObjectDetection.from_pretrained(folder / "model")
    processor = transformers.AutoProcessor.from_pretrained(folder / "model")
    with torch.no_grad(), ties_as_in(answers["found"][0]):
        stock = model(**processor(rgb, "harbor seal. narwhal.", return_tensors="pt"))
    chances = stock.logits[0].sigmoid().numpy()
    scores = np.column_stack([chances[:, 1:3].mean(1), chances[:, 4:8].mean(1)])
    xyxy = box_convert(stock.pred_boxes[0], "cxcywh", "xyxy").numpy() * (SIZE * 2)
    assert gaps(xyxy, scores, answers["found"][0], SIZE).max() < 1e-3


def test_detect_reports_mmdets_best_box_without_resizing(reference, tmp_path):
    folder, _, answers, _ = reference
    theirs = answers["found"][0]
    found = detect(
        folder / "tile.png",
        tmp_path / "a.gpkg",
        find=NAMES,
        model=str(folder / "model"),
        threshold=0,
    )
    best = found.loc[found["score"].idxmax()]
    assert best["score"] == pytest.approx(theirs["scores"][0], abs=0.02)
    assert best["label"] == NAMES[theirs["labels"][0]]
    assert list(best[["x0", "y0", "x1", "y1"]]) == pytest.approx(theirs["boxes"][0], abs=3)


def truths_of(crops, tokenizer):
    for crop in crops:
        names = crop["text"].split(". ")[:-1]
        tokens = Captioner(tokenizer, 256, names).of(range(len(names))).tokens[crop["labels"]]
        boxes = box_convert(torch.tensor(crop["boxes"]) / 256, "xyxy", "cxcywh")
        yield Truth(boxes, torch.tensor(crop["labels"]), torch.tensor(tokens).float())


def noise_of(batch):
    return Noised(torch.tensor(batch["queries"]), torch.tensor(batch["noised"]), batch["groups"])


def test_every_loss_of_a_batch_is_mmdets_from_the_pixels_on(reference):
    _, rgb, answers, network = reference
    theirs, corner = answers["batches"][0], torch.tensor(rgb[:256, :256])
    scene = network.see(torch.stack([corner, corner.flip(1)]))
    found = network(scene, network.read([crop["text"] for crop in ALIKE]), noise_of(theirs))
    ours = losses(found, list(truths_of(ALIKE, network.tokenizer)), noise_of(theirs), 4)
    assert {k: v.item() for k, v in ours.items()} == pytest.approx(theirs["losses"], rel=1e-3)


def test_losses_are_mmdets_for_unequal_prompts(reference):
    """On mmdet's outputs, since its own pass lets one caption's padding and mask reach another."""
    *_, answers, network = reference
    theirs = answers["batches"][1]
    layers = zip(theirs["logits"], theirs["boxes"], strict=True)
    found = [Prediction(*map(torch.tensor, layer)) for layer in layers]
    ours = losses(found, list(truths_of(UNEQUAL, network.tokenizer)), noise_of(theirs), 5)
    assert {k: v.item() for k, v in ours.items()} == pytest.approx(theirs["losses"], rel=1e-4)


def test_a_caption_reads_the_same_beside_a_longer_one(reference):
    _, rgb, _, network = reference
    picture, texts = torch.tensor(rgb[None, :128, :128]), [crop["text"] for crop in UNEQUAL]
    alone = network(network.see(picture), network.read(texts[:1]))[-1]
    beside = network(network.see(picture.repeat(2, 1, 1, 1)), network.read(texts))[-1]
    assert torch.allclose(alone.boxes[0], beside.boxes[0], atol=1e-4)


def test_bf16_stays_near(reference):
    _, rgb, _, network = reference
    caption = Captioner(network.tokenizer, 256, NAMES).of([0, 1])
    exact, rough = (
        Grounder(network, [caption], dtype).queries(rgb)[0][1]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert rough.mean() == pytest.approx(exact.mean(), rel=0.2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"encoder.layers.0.gate.weight": torch.ones(3)},
            r"layers.0.gate.weight \(3,\), which has no",
        ),
        ({"decoder.norm.bias": torch.ones(3)}, r"decoder.norm.bias \(3,\), which has no place"),
        ({"bbox_head.cls_branches.1.bias": None}, "no weights for class_embed.1.bias"),
        ({"query_embedding.weight": None}, "not an mmdet MM-Grounding-DINO"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(reference, change, cause, tmp_path):
    tensors = read_tensors(reference[0] / "epoch_20.pth") | change
    torch.save({k: v for k, v in tensors.items() if v is not None}, tmp_path / "odd.pth")
    with pytest.raises(UserError, match=cause):
        api.models("import", str(tmp_path / "odd.pth"), tmp_path / "model")
    assert not list(tmp_path.glob("model/*"))


def test_an_import_is_listed_used_by_name_and_removed(reference, tmp_path, monkeypatch):
    def state():
        return next(m for m in api.models().figures["models"] if m["name"] == "openwildlife")[
            "state"
        ]

    monkeypatch.setenv("SKYFAUNA_MODELS", str(tmp_path / "models"))
    checkpoint, tile = (str(reference[0] / name) for name in ("epoch_20.pth", "tile.png"))
    api.models("import", checkpoint)
    assert state() == "imported"
    assert len(detect(tile, tmp_path / "a.gpkg", model="openwildlife", threshold=0))
    with pytest.raises(UserError, match="already imported"):
        api.models("import", checkpoint)
    api.models("remove", "openwildlife")
    assert state() == "not imported"
    with pytest.raises(UserError, match="models import epoch_20"):
        detect(tile, tmp_path / "a.gpkg", model="openwildlife")

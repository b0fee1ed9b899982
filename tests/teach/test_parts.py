import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import RedBlobs, coco, field, raster
from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter_network import Maps
from skyfauna.events import QUIET
from skyfauna.geometry import centred_in
from skyfauna.imagery.pixels import Pixels, Window
from skyfauna.imagery.raster import Raster
from skyfauna.settings import LabelSettings
from skyfauna.teach.assessment import Outcome, counting_threshold
from skyfauna.teach.augment import Variety, crop_of
from skyfauna.teach.clutter import with_clutter
from skyfauna.teach.copy_paste import with_pasted
from skyfauna.teach.examples import read_training_set
from skyfauna.teach.loss import loss_of, targets_of
from skyfauna.teach.patches import Example, Patch, cut_patches
from skyfauna.teach.splits import folds_of, held_out

NONE = np.empty((0, 4))
BOX = np.array([[90.0, 100, 130, 116]])


class Sized:
    def __init__(self, location, width=300, height=200):
        self.location, self.width, self.height = location, width, height


def patch(**known):
    pixels = Pixels(
        field(220, 220, BOX.astype(int)), np.ones((220, 220), bool), Window(0, 0, 220, 220)
    )
    return Patch(
        pixels,
        Example(None, BOX, np.zeros(1, int), NONE, True, **known),
        np.array(pixels.window),
        1,
    )


@given(st.integers(0, 9999))
def test_a_crops_boxes_stay_on_its_animals(seed):
    crop = crop_of(
        patch(), Variety(256, (0.6, 1.1), colour=0, any_angle=0), np.random.default_rng(seed)
    )
    assert crop.boxes == pytest.approx(RedBlobs()._boxes(crop.rgb.astype(int)).xyxy, abs=1)


@pytest.mark.parametrize(
    ("known", "punished"),
    [({}, True), ({"unknown": np.array([[0.0, 0, 220, 220]])}, False)],
)
def test_only_ground_known_to_be_empty_counts_against_a_detection(known, punished):
    variety = Variety(192, (1, 1), colour=0, any_angle=0)
    targets = targets_of([crop_of(patch(**known), variety, np.random.default_rng(0))])
    heat = torch.zeros(1, 1, 48, 48, requires_grad=True)
    loss_of(Maps(heat, torch.ones(1, 4, 48, 48), torch.zeros(1, 1, 48, 48)), targets).backward()
    assert (heat.grad[0, 0, 1, 1] > 0) == punished
    assert heat.grad[0, 0][targets.heat[0] == 1] < 0


@given(st.integers(0, 9999))
def test_every_pasted_animal_has_a_box_and_every_box_an_animal(seed):
    rng, variety = np.random.default_rng(seed), Variety(192, (1, 1), colour=0, any_angle=0)
    donors = [crop_of(patch(), variety, rng) for _ in range(4)]
    pasted = with_pasted(crop_of(patch(), variety, rng), donors, rng)
    red = RedBlobs()._boxes(pasted.rgb.astype(int)).xyxy
    assert np.array(sorted(pasted.boxes.round().tolist())) == pytest.approx(
        np.array(sorted(red.tolist())), abs=2
    )


def test_a_huge_image_is_sampled_and_every_marked_window_is_kept(tmp_path):
    image = Raster(str(raster(tmp_path / "a.tif", field(5000, 5000))))
    boxes = np.array([[100.0, 100, 130, 120], [4000, 3000, 4030, 3020]])
    example = Example(image, boxes, np.zeros(2, int), NONE, True)
    patches = cut_patches([example], [1], 10, np.random.default_rng(0), QUIET)
    assert len(patches) == 10
    assert sum(one.holds(boxes).sum() for one in patches) == 2


@given(st.integers(0, 999), st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_folds_share_the_marks_equally_and_each_is_in_one(seed, counts):
    rng = np.random.default_rng(seed)
    marks = [np.tile(rng.uniform(0, 200, (count, 2)), 2) for count in counts]
    examples = [Example(Sized(str(n)), boxes, None, NONE, True) for n, boxes in enumerate(marks)]
    folds = folds_of(examples, 4)
    inside = np.hstack(
        [[centred_in(one.boxes, part) for part in folds[one.image.location]] for one in examples]
    )
    assert (inside.sum(0) == 1).all()
    assert np.ptp(inside.sum(1)) <= 2


def test_validation_takes_whole_flights_or_else_the_last_frames():
    many = [
        f"site/Flight_{flight}_{frame:05}_0_640.jpg" for flight in "abcdefg" for frame in range(10)
    ]
    assert {name.split("_")[1] for name in held_out(many)} == {"a", "b"}
    assert len(held_out(many)) == 20
    assert held_out([f"DJI_{frame:04}.JPG" for frame in range(20)]) == {
        f"DJI_00{n}.JPG" for n in (17, 18, 19)
    }


def test_the_threshold_makes_the_count_come_out_right():
    scores = np.linspace(0.001, 0.999, 1000)
    assert counting_threshold([Outcome(Boxes(scores=scores), scores > 0.5, 700)]) == pytest.approx(
        0.3, abs=0.01
    )


@pytest.mark.parametrize(("margin", "cut"), [(-15, True), (5, False)])
def test_labels_that_avoid_the_edges_are_taken_to_leave_out_cut_animals(margin, cut, tmp_path):
    starts = np.random.default_rng(0).uniform(margin, 170 - margin, (60, 2))
    boxes = np.hstack([starts, starts + 30]).clip(0, 200).tolist()
    PIL.Image.fromarray(field(200, 200)).save(tmp_path / "a.png")
    lesson = read_training_set([coco(tmp_path / "a.json", {"a.png": boxes})], LabelSettings())
    assert lesson.examples[0].boxes_cut_animals == cut


def test_clutter_never_covers_an_animal():
    ground, animal = field(160, 160), np.array([[50.0, 40, 110, 90]])
    drawn = np.array([with_clutter(ground, animal, np.random.default_rng(n)) for n in range(30)])
    assert (drawn[:, 40:90, 50:110] == ground[0, 0]).all()
    assert (drawn != ground).mean() > 0.005

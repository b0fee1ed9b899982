"""Write a fixture, as `make.py NAME`, with the backend and tests of its commit on PYTHONPATH.

format-1 and unireid-1 are by commit f3544d6, format-2 by 5e81550, and format-3 by f802144. So the
modules named here are those of these commits. Do not rename them along with today's code.

Everything in them is simulated. The models' folders are written by that release, around small
random probes. Their large weights are left out, and the tests put the shipped spotter's in.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import PIL.Image

from helpers import Heard, RedBlobs, edit, field, photo, raster, read
from skyfauna import api
from skyfauna.hub import MODELS
from skyfauna.imagery.photo import Photo
from skyfauna.settings import (
    AuditSettings,
    DetectSettings,
    FootprintSettings,
    LinkSettings,
    SearchSettings,
)
from skyfauna.species import species_to_find

BY_PLACE = LinkSettings(appearance=False)


def detected(imagery, output):
    detector = RedBlobs()
    detector.species, detector.labels = species_to_find(["seal"], []), ["seal"]
    detector.cache_key = "fixture"
    wanted, as_tagged = DetectSettings(find=("seal",), tile=600), FootprintSettings(align=False)
    with patch("skyfauna.api.looking.load_detector", return_value=detector):
        return api.detect([imagery], output, wanted, as_tagged).output


def survey(folder):
    """Six photos 10 m apart. Four things each show in two of them, and one is a rock."""
    for n in range(6):
        places = (100, 5), (250, 15), (400, 25), (500, 35)
        rows = [(x, 200 - 20 * (north - 10 * n)) for x, north in places]
        boxes = [(x, y - 8, x + 30, y + 8) for x, y in rows if 0 < y < 400]
        photo(folder / "photos" / f"{n}.jpg", 0, 10 * n, 2 * n, boxes)
    first = detected(folder / "photos", folder / "a.gpkg")
    edit(first, "UPDATE detections SET status = 'accepted'")
    edit(first, "UPDATE detections SET status = 'rejected' WHERE x0 < 150")
    edit(first, "UPDATE detections SET label = 'pup' WHERE x0 > 450")
    rows = read(first, "detections").iloc[-1:]
    drawn = rows[["image", "label", "geometry"]].set_geometry(rows.translate(-20, 15))
    drawn.assign(image="photos/5.jpg", label="seal").to_file(first, layer="detections", mode="a")
    second = api.link(first, folder / "b.gpkg", linking=BY_PLACE).output
    edit(second, "UPDATE links SET status = 'accepted' WHERE fid = 1")
    third = api.audit(second, folder / "c.gpkg", AuditSettings(size=6)).output
    edit(third, "UPDATE audit SET complete = 1")
    api.link(third, folder / "survey.gpkg", linking=BY_PLACE)
    api.estimate(folder / "survey.gpkg", folder / "estimate.json")
    for step in (first, second, third):
        step.unlink()


def check_begun(folder):
    """A mosaic of 600 seals with site details. Ann has checked 30 windows, and has more to do.

    In every third window she removes a mark, and in every eighth she adds a pup. next.json has
    what the workspace was then shown, and the estimate.
    """
    from skyfauna.check.board import Mark

    from skyfauna.check.check import Check
    from skyfauna.check.server import Server
    from skyfauna.check.stage import with_rows
    from skyfauna.check.start import Start, plan_for
    from skyfauna.settings import SiteSettings

    cells = np.random.default_rng(0).choice(80 * 80, 600, replace=False)
    boxes = [(x, y, x + 30, y + 16) for x, y in 60 * np.column_stack(divmod(cells, 80)) + 15]
    mosaic = raster(folder / "beach-2026-02-02.tif", field(4800, 4800, boxes), compress="deflate")
    first = detected(mosaic, folder / "d.gpkg")
    site = SiteSettings(site="Gull Rock", observer=("Ann",), ratio=("pup/seal",))
    found = api.describe(first, None, site, reporter=Heard()).survey
    start = Start(found, plan_for(found, AuditSettings(precision=0.02)))
    check = Check(start, "Ann")
    for n in range(30):
        window = check.upcoming()[0]
        marks, (x, y) = check.board.shown(window)[n % 3 == 0 :], check.board.boxes[window][:2]
        marks += [Mark((x + 1, y + 1, x + 7, y + 7), "pup", None)] * (n % 8 == 0)
        check.accept(window, marks, 1 + (n % 3 == 0) + (n % 8 == 0), 3.0)
    api.save_survey(with_rows(start, check.rows, False), path := folder / "checking.gpkg")
    shown = Server(path).answer({"do": "start", "reviewer": "Ann"})
    (folder / "next.json").write_text(json.dumps(shown | {"estimate": api.estimate(path).figures}))
    first.unlink()


def searched(folder):
    rows = [f"{n},{100 * (n % 6)},{100 * (n // 6)},{3 * (n % 7 == 0)}" for n in range(36)]
    (folder / "plots.csv").write_text("\n".join(["plot,x,y,seals", *rows]))
    for name in ("searched.gpkg", "searched.csv"):
        half = SearchSettings(budget=0.5)
        api.search([folder / "plots.csv"], folder / name, searching=half, replay="seals")
    api.estimate(folder / "searched.gpkg", folder / "searched.json", reporter=Heard())
    (folder / "searched.discovery.png").unlink()


def models(folder):
    from skyfauna.teach.saving import save_model

    from skyfauna.detect.folder import PROBE_WEIGHTS, Description, read_description
    from skyfauna.detect.probe import Probe

    rng, shipped = np.random.default_rng(0), read_description(MODELS / "spotter")
    species = [asdict(one) for one in species_to_find(["seal"], [])]
    base = {"species": species, "pixel_scale": 1.5, "knows_size": True}
    probe = Probe(*(rng.normal(size=shape) for shape in ((514,), (514, 5), (514, 2))))
    crops = {"tile_px": 256, "zoom": 1.0, "descriptions": None}
    kinds = {
        "spotter": shipped,
        "probe": replace(shipped, kind="probe", base=base),
        "combined": replace(shipped, kind="combined", base=base),
        "openwildlife": Description("openwildlife", ["seal"], 30, None, 0.3, (1, 0), base=crops),
    }
    taught_on = {Photo(str(folder / "photos" / "2.jpg")).content_hash(): [[0, 0, 600, 400]]}
    for kind, description in kinds.items():
        save_model(folder / kind, description, lambda _: None, ["A fixture."], taught_on)
        if kind in ("probe", "combined"):
            probe.save(folder / kind / PROBE_WEIGHTS)


def catalogue(folder):
    for n in range(2):
        PIL.Image.fromarray(field(32, 32, [(4, 4 + n, 20, 12)])).save(folder / f"query-{n}.png")
    (folder / "matches.csv").write_text(
        "query,rank,individual,picture,confirmed\n0,1,,query-0.png,Ada\n1,1,,query-1.png,new\n"
    )
    api.catalogue(folder / "matches.csv", folder / "catalogue")


def unireid(folder):
    """On a tiny CLIP. Neither is trained: their weights repeat, so that they pack small."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    from skyfauna.identify.backbone import Backbone
    from skyfauna.identify.unireid import Design, Guided, UniReid

    def fill(parameters):
        for one in parameters:
            values = np.resize(rng.normal(0, 0.2, 31), one.shape) + (one.data == 1).numpy()
            one.data.copy_(torch.tensor(values))

    rng = np.random.default_rng(0)
    sizes = {
        "embed_dim": 8,
        "vision_cfg": {"image_size": 32, "layers": 2, "width": 64, "patch_size": 16},
        "text_cfg": {"context_length": 8, "vocab_size": 49408, "width": 8, "heads": 1, "layers": 1},
    }
    with chdir(folder):
        for name in ("tiny-clip", "unireid"):
            Path(name).mkdir()
        fill((clip := open_clip.CLIP(**sizes)).parameters())
        save_file(clip.state_dict(), "tiny-clip/open_clip_model.safetensors")
        Path("tiny-clip/open_clip_config.json").write_text(json.dumps({"model_cfg": sizes}))
        network = UniReid(Design("tiny-clip", 32, 1), Backbone("tiny-clip", 32, Heard())).eval()
        fill(network.learning().values())
        network.save(Path("unireid"))
        pictures = np.stack([field(32, 32, [(4, 4 + 6 * n, 20, 12 + 6 * n)]) for n in range(3)])
        clues = ["stripes", "spots", "scars", "ears"]
        features = Guided(network, clues, [*pictures])([*pictures])
        np.savez("seen.npz", pictures=pictures, clues=clues, features=features)


FIXTURES = {
    "format-1": (survey, searched, models, catalogue),
    "format-2": (survey,),
    "format-3": (survey, check_begun),
    "unireid-1": (unireid,),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for make in FIXTURES[sys.argv[1]]:
            make(Path(scratch))
        shutil.make_archive(str(Path(__file__).with_name(sys.argv[1])), "zip", scratch)

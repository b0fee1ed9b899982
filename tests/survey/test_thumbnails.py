"""What a survey looks like on the map."""

from xml.etree.ElementTree import fromstring

import pandas as pd
import pytest
import rasterio

from helpers import NADIR, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.layers.styles import styles_table
from skyfauna.settings import DetectSettings, FootprintSettings

SEAL, AS_TAGGED = DetectSettings(find="seal", tile=600), FootprintSettings(align=False)


def test_each_animal_lies_under_its_box_and_the_folder_can_move(tmp_path, blobs):
    folder = tmp_path / "here"
    photo(folder / "a.jpg", boxes=[(50, 60, 90, 80)])
    turned = NADIR | {"GimbalYawDegree": 130, "GimbalPitchDegree": -75}
    photo(folder / "b.jpg", 60, 30, 9, [(450, 300, 490, 320)], turned)
    api.detect(folder, folder / "survey.gpkg", SEAL, AS_TAGGED)
    assert api.thumbnails(folder / "survey.gpkg").figures["drawn"] == 2
    folder = folder.rename(tmp_path / "there")
    assert api.detect(folder, folder / "survey.gpkg", SEAL, AS_TAGGED).figures["images"] == 2
    again = api.thumbnails(folder / "survey.gpkg")
    assert again.figures["drawn"] == 0
    middles = read(folder / "survey.gpkg", "detections").centroid.get_coordinates().to_numpy()
    with rasterio.open(again.output) as raster:
        *animals, grass, between = raster.sample(
            [*middles, middles[0] - (0, 2), middles.mean(0)], masked=True
        )
    assert len(animals) == 2 and all(red > 200 > 60 > green for red, green, _ in animals)
    assert grass[1] > grass[0] and between.mask.all()


def test_a_raster_of_the_users_own_is_not_replaced(tmp_path, blobs):
    api.detect(photo(tmp_path / "a.jpg"), tmp_path / "a.gpkg", SEAL, AS_TAGGED)
    (tmp_path / "mine.tif").write_text("mine")
    with pytest.raises(UserError, match="would be lost"):
        api.thumbnails(tmp_path / "a.gpkg", tmp_path / "mine.tif")


def test_each_class_has_a_colour_of_its_own_in_boxes_and_individuals(tmp_path, blobs):
    boxes = api.detect(photo(tmp_path / "a.jpg", boxes=[(50, 60, 90, 80)]), None, SEAL).survey
    labels = [f"<class {n}>" for n in range(9)]
    boxes = pd.concat([boxes.detections] * 9).assign(label=labels)

    def colours(qml):
        root = fromstring(qml)
        names = [one.get("value") for one in root.iter("category")]
        fills = root.findall(".//layer[@class='SimpleMarker']/Option/Option[@name='color']")
        return dict(zip(names, (one.get("value") for one in fills), strict=False))

    table = styles_table({"detections": boxes, "individuals": boxes[-2:]})
    of_boxes, of_animals = ([colours(qml)[one] for one in labels] for qml in table["styleQML"])
    assert of_boxes == of_animals and len(set(of_boxes)) == 9

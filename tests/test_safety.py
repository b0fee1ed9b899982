"""Files from a colleague, input past the limits, and work with no network."""

import json
import os
import resource
import socket
import struct
import subprocess
import sys
import zlib

import PIL.Image
import pytest
import torch

from helpers import detect, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.hub import fetch
from skyfauna.identify.backbone import Backbone
from skyfauna.settings import DetectSettings


@pytest.fixture
def borrowed(tmp_path):
    """A folder like the text model's own."""
    (folder := tmp_path / "model").mkdir()
    for name in ("config.json", "merges.txt", "vocab.json"):
        (folder / name).write_bytes((fetch("owlvit", QUIET) / name).read_bytes())
    return folder


@pytest.mark.parametrize(
    "setting",
    [
        {"auto_map": {"AutoModel": "custom.Model"}},
        {"vision_config": {"_attn_implementation_internal": "someone/kernel"}},
        {"quantization_config": {"quant_method": "mxfp4"}},
        {"transformers_weights": "adapter_model.bin"},
    ],
)
def test_a_model_folder_cannot_name_code(setting, borrowed, tmp_path):
    config = json.loads((borrowed / "config.json").read_text())
    (borrowed / "config.json").write_text(json.dumps(config | setting))
    with pytest.raises(UserError, match="asks for outside code"):
        detect(photo(tmp_path / "a.jpg"), tmp_path / "a.gpkg", model=str(borrowed), cache=False)


def test_pickled_weights_are_never_opened(borrowed, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Trap(), borrowed / "pytorch_model.bin")
    with pytest.raises(UserError, match="cannot be loaded"):
        detect(photo(tmp_path / "a.jpg"), tmp_path / "a.gpkg", model=str(borrowed), cache=False)
    assert not (tmp_path / "ran").exists()


def test_a_backbone_cannot_name_code(tmp_path):
    text = {"hf_tokenizer_name": "someone/model", "tokenizer_kwargs": {"trust_remote_code": True}}
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": {"text_cfg": text}}))
    (tmp_path / "open_clip_model.safetensors").write_text("unread")
    with pytest.raises(UserError, match="asks for outside code"):
        Backbone(str(tmp_path), 224, QUIET)


def test_a_rasters_python_does_not_run_even_where_gdal_is_told_to(blobs, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    (tmp_path / "a.vrt").write_text(f"""<VRTDataset rasterXSize="50" rasterYSize="50">
        <VRTRasterBand dataType="Byte" band="1" subClass="VRTDerivedRasterBand">
        <PixelFunctionType>f</PixelFunctionType><PixelFunctionLanguage>Python</PixelFunctionLanguage>
        <PixelFunctionCode>def f(*a, **k): open({str(tmp_path / "ran")!r}, "w")</PixelFunctionCode>
        </VRTRasterBand></VRTDataset>""")
    with pytest.raises(UserError, match="cannot be read"):
        detect(tmp_path / "a.vrt", tmp_path / "a.gpkg")
    assert not (tmp_path / "ran").exists()


def test_another_format_cannot_pass_as_a_geopackage(blobs, tmp_path):
    detect(photo(tmp_path / "a.jpg", boxes=[(9, 9, 39, 25)]), tmp_path / "a.gpkg")
    (tmp_path / "b.gpkg").write_text(f"""<OGRVRTDataSource><OGRVRTLayer name="detections">
        <SrcDataSource>{tmp_path / "a.gpkg"}</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>""")
    with pytest.raises(UserError, match="not a layer that can be read"):
        api.link(tmp_path / "b.gpkg", tmp_path / "c.gpkg")


def test_with_the_models_downloaded_a_survey_and_its_report_use_no_network(
    simulated, tmp_path, monkeypatch
):
    for name in ("owlvit", "dinov2"):
        fetch(name, QUIET)
    tried = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: tried.append(address) or [])
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: tried.append(address))
    monkeypatch.setenv("SKYFAUNA_CACHE", str(tmp_path / "cache"))
    photos = [simulated / "photos" / f"SIM_000{n}.JPG" for n in (2, 3)]
    api.survey(photos, tmp_path, DetectSettings(find=("cattle",)))
    api.report(tmp_path / "survey.gpkg", tmp_path / "report.html")
    assert len(read(tmp_path / "survey.gpkg", "individuals"))
    assert not tried


def test_input_past_each_limit_is_refused_in_little_memory(tmp_path):
    def chunk(kind, body=b""):
        return struct.pack(f">I4s{len(body)}sI", len(body), kind, body, zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 40_000, 40_000, 8, 2, 0, 0, 0))
    (tmp_path / "wide.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    (tmp_path / "wide.vrt").write_text(
        '<VRTDataset rasterXSize="2000000000" rasterYSize="2000000000">'
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    picture = PIL.Image.new("RGB", (60, 40))
    picture.save(tmp_path / "deep.jpg", xmp=b"<a>" * 5000 + b"</a>" * 5000)
    picture.save(tmp_path / "long.webp", xmp=b"<a>" + b"x" * 2_000_000 + b"</a>")
    for name in ("long.csv", "long.gpx", "long.json"):
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(3_000_000_000)
    (tmp_path / "deep.json").write_text("[" * 200_000)
    photo(tmp_path / "yolo" / "a.jpg")
    (tmp_path / "yolo" / "a.txt").write_text("0 0.5 0.5 0.1 0.1")
    lists = [f"l{n}: &l{n} [{f'*l{n - 1},' * 9 if n else 'x'}]" for n in range(15)]
    (tmp_path / "yolo" / "data.yaml").write_text("\n".join([*lists, "names: [*l14]"]))
    said = {
        "detect wide.png --find seal": "over 200 megapixels",
        "detect wide.vrt --find seal": "limit of 500,000 tiles",
        "footprints deep.jpg": "limit of 100 levels",
        "footprints long.webp": "limit of 1,000,000 bytes",
        "footprints yolo --log long.csv": "limit of 200 MB",
        "footprints yolo --log long.gpx": "limit of 200 MB",
        "import-labels long.json": "limit of 1000 MB",
        "import-labels deep.json": "not valid JSON",
        "teach yolo": "no readable list of class names",
        f"detect yolo --find {'seal,' * 20_000}": "limit of 4,000 characters",
    }
    script = """if True:
        import sys
        from skyfauna.cli.main import run
        print([run([*words.split(), "-o", "out.gpkg"]) for words in sys.argv[1:]])"""
    done = subprocess.run(
        [sys.executable, "-c", script, *said],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == str([2] * len(said)), done.stderr
    errors = [line for line in done.stderr.splitlines() if line.startswith("Error")]
    assert [
        line for line, words in zip(errors, said.values(), strict=True) if words not in line
    ] == []

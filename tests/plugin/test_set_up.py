"""Set up: in real QGIS against local servers, and its pins against uv and the package index."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

import servers
import without_qgis
from first_minutes import build_zip, first_minutes
from helpers import ROOT
from without_qgis import Feedback, Refusal

installer = without_qgis.installer(ROOT)
pins, Computer = installer.pins, installer.computer.Computer


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    script = Path(__file__).parent / "in_qgis" / "setting_up.py"
    arguments = tmp_path_factory.mktemp("set-up"), sys.executable, find_uv_bin()
    done = subprocess.run(
        [ROOT / "run", "qgis-python", script, *arguments], capture_output=True, text=True
    )
    assert done.stdout.rstrip().endswith("}"), done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        ("untrusted", "add your network's certificate authority"),
        ("altered", "a download was altered"),
        ("refused", "check the proxy"),
        ("cancelled", "Cancelled"),
    ],
)
def test_a_first_set_up_that_stops_says_what_to_do_and_is_not_taken_for_done(seen, step, remedy):
    assert remedy in seen[step]["message"], seen[step]["log"]
    assert not re.search(r"\.\s", seen[step]["message"])
    assert (seen[step]["has"], seen[step]["running"]) == (None, False)


def test_it_resumes_with_the_small_torch_from_the_source_that_was_given_once(seen):
    assert seen["resumed"]["has"] == ["2+cpu", "1"], seen["resumed"]["log"]
    assert "cpython" not in seen["resumed"]["fetched"]
    assert "accelerate" not in seen["resumed"]["fetched"]
    assert seen["resumed"]["folders"] == 1
    assert (seen["again"]["fetched"], seen["again"]["has"]) == ([], ["2+cpu", "1"])


def test_the_size_is_said_before_the_first_download(seen):
    assert re.search(r"downloads up to [\d.]+ GB", "".join(seen["untrusted"]["log"]))


def test_qgiss_proxy_is_used_but_for_its_exceptions_and_its_password_is_not_shown(seen):
    assert seen["proxied"] == ["127.0.0.1"]
    assert "s3cr" not in json.dumps(seen) and "wrong" not in json.dumps(seen)


def test_an_extra_is_added_when_it_is_first_wanted(seen):
    assert seen["extra"]["has"] == ["2+cpu", "1"]
    assert seen["extra"]["fetched"] == ["accelerate"]


def test_a_failed_upgrade_leaves_the_old_backend_working(seen):
    assert "failed" in seen["failed upgrade"]["message"]
    assert (seen["failed upgrade"]["has"], seen["failed upgrade"]["outdated"]) == (
        ["2+cpu", "1"],
        True,
    )


def test_an_upgrade_fetches_only_the_libraries_that_changed_and_keeps_the_extras(seen):
    upgrade = seen["upgrade"]
    assert (upgrade["has"], upgrade["outdated"], upgrade["folders"]) == (["2+cpu", "3"], False, 1)
    assert set(upgrade["trains"]["fetched"]) == {"numpy", "uv"}


def test_repair_replaces_a_damaged_library(seen):
    assert (seen["repair"]["has"], seen["repair"]["folders"]) == (["2+cpu", "3"], 1)


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Xvfb is not installed.")
def test_after_set_up_one_button_counts_the_sample_and_opens_it_for_review(tmp_path):
    shown = first_minutes(tmp_path, build_zip(tmp_path), {"PYTHON": sys.executable})
    assert shown["button"] == "Count a sample survey"
    assert re.search(r"Counted 1[123] of the 12 simulated cattle", shown["message"])
    assert {"detections", "individuals"} <= set(shown["layers"])
    assert shown["reviewing"].endswith("skyfauna/sample/survey.gpkg")


def uv(*words, text=None, **environment):
    command = [find_uv_bin(), *map(str, words), "--system-certs"]
    return subprocess.run(
        command, input=text, capture_output=True, text=True, env=os.environ | environment
    )


@pytest.mark.parametrize(
    ("platform", "macos"),
    [
        ("x86_64-pc-windows-msvc", ""),
        ("x86_64-manylinux_2_28", ""),
        ("aarch64-apple-darwin", "13.0"),
        ("aarch64-apple-darwin", "14.0"),
    ],
)
def test_every_pin_resolves_to_a_wheel(platform, macos, tmp_path):
    (listed := tmp_path / "pins.txt").write_text(pins.constraints(ROOT, macos == "13.0"))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    done = uv(
        *(
            "pip",
            "compile",
            ROOT / "pyproject.toml",
            "--extra=all",
            f"--constraints={listed.as_uri()}",
        ),
        *("--only-binary=:all:", f"--python-platform={platform}", f"--python={sys.executable}"),
        f"--python-version={pins.PYTHON}",
        **({"MACOSX_DEPLOYMENT_TARGET": macos} if macos else {}),
    )
    assert done.returncode == 0, done.stderr
    assert f"\n{extras['train'][0].split('>')[0]}==" in done.stdout


def test_uvs_hashes_are_the_package_indexs():
    options = "--universal", "--generate-hashes", f"--python={sys.executable}"
    listed = uv("pip", "compile", "-", *options, text=f"uv=={pins.UV}").stdout
    assert all(f"sha256:{digest}" in listed for digest in pins.UV_SHA256.values())


@pytest.mark.parametrize(
    ("target", "key"),
    [
        (pins.WINDOWS, "windows-x86_64-none"),
        (pins.MACOS, "macos-aarch64-none"),
        (pins.LINUX, "linux-x86_64-gnu"),
        (pins.LINUX_ARM, "linux-aarch64-gnu"),
    ],
)
def test_pythons_address_and_hash_are_those_that_uv_knows(target, key, tmp_path):
    """Offered another file, uv says which hash it expected."""
    key = f"cpython-{pins.PYTHON}-{key}"
    servers.python_archive(tmp_path, pins, target, {"a": ""})
    place = f"--mirror={tmp_path.as_uri()}", f"--install-dir={tmp_path}/a", "--no-bin"
    assert pins.PYTHON_SHA256[target] in uv("python", "install", "--offline", *place, key).stderr
    listed = uv(
        "python", "list", "--offline", "--only-downloads", "--all-platforms", "--show-urls", key
    )
    address = f"{pins.PYTHON_MIRRORS[0]}/{pins.PYTHON_BUILD}/{pins.python_archive(target)}"
    assert address in listed.stdout.replace("%2B", "+")


def computer(monkeypatch, system, machine, answer, release="24.1.0"):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr("platform.machine", lambda: machine)
        patch.setattr("platform.release", lambda: release)
        patch.setattr(installer.computer, "_output_if_installed", lambda command, feedback: answer)
        return installer.computer.this_computer(None, Feedback())


@pytest.mark.parametrize(
    ("cards", "usable"),
    [
        ([], False),
        (["6.1, 581.15"], False),  # a GTX 1060
        (["8.6, 551.23"], False),
        (["6.1, 581.15", "8.9, 581.15"], True),
        (['Field "compute_cap" is not a valid field to query.'], False),
    ],
)
def test_the_large_torch_is_only_for_a_card_that_can_run_it(monkeypatch, cards, usable):
    assert computer(monkeypatch, "win32", "AMD64", cards) == Computer(pins.WINDOWS, nvidia=usable)


def test_an_apple_chip_gets_arm64_even_under_rosetta(monkeypatch):
    assert computer(monkeypatch, "darwin", "x86_64", ["1"]) == Computer(pins.MACOS)
    assert computer(monkeypatch, "darwin", "arm64", ["1"], "22.6.0").macos_13
    with pytest.raises(Refusal, match="Intel Macs"):
        computer(monkeypatch, "darwin", "x86_64", ["sysctl: unknown oid 'hw.optional.arm64'"])
    with pytest.raises(Refusal, match="Update macOS"):
        computer(monkeypatch, "darwin", "arm64", ["1"], "21.6.0")


@pytest.mark.parametrize(
    ("kind", "index"),
    [
        (Computer(pins.LINUX), ["cpu"]),
        (Computer(pins.LINUX, nvidia=True), []),
        (Computer(pins.WINDOWS), []),
        (Computer(pins.WINDOWS, nvidia=True), ["cu130"]),
        (Computer(pins.MACOS), []),
    ],
)
def test_pytorchs_own_index_is_asked_only_for_a_build_that_the_usual_one_lacks(
    kind, index, tmp_path
):
    backend, words = installer.installation.Installation(ROOT, tmp_path, {}, Feedback()), []
    backend._run = lambda command, more=None: words.extend(command) or []
    backend._libraries(tmp_path / "venv", kind, ".")
    assert re.findall(r"--torch-backend=(\w+)", " ".join(words)) == index

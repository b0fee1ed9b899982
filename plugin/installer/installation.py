"""Install, upgrade and repair the backend, and add its optional libraries (extras).

Each backend is built in a new folder beside the one in use, and replaces it only after it loads.
Downloads are cached until then, so a failed or cancelled run loses nothing.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from ..processes import BACKEND, CANCELLED, output_of
from . import advice, pins, standalone
from .computer import Computer, copy_cpp_runtime, this_computer
from .stamp import NAME, Stamp, python_in, source_hash

_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")
_LINES_SHOWN = 12  # of a failed command's output. A guess
# Deleted after installing: the libraries' tests, and torch's build files. 0.25 GB on Linux.
_UNUSED = (
    *("torch/include", "torch/lib/*.lib", "torch/bin/protoc*"),
    *("torch/test", "torch/bin/test_*", "pandas/tests", "scipy/**/tests", "matplotlib/tests"),
)


@dataclass
class Installation:
    root: Path
    """The plugin, with the backend's source."""
    folder: Path
    environment: Mapping[str, str]
    feedback: QgsProcessingFeedback
    indexes: str = ""
    """URLs of extra package indexes, separated by spaces."""
    authorities: str = ""
    """The certificates that QGIS trusts."""

    def install(self, repair: bool = False, nvidia: bool | None = None) -> None:
        computer, old = this_computer(nvidia, self.feedback), Stamp.read(self.folder) or Stamp()
        choices = repr((pins.PYTHON, computer, self.indexes))
        new = Stamp(
            source_hash(self.root),
            f"_{secrets.token_hex(3)}/venv",
            hashlib.sha256(choices.encode()).hexdigest(),
            computer.nvidia,
            old.extras,
        )
        reusable = old.recipe == new.recipe and not repair and self._loads(self.folder / old.venv)
        if reusable and old.source == new.source:
            self.feedback.pushInfo("The backend is up to date.")
            return
        (self.folder / "cache").mkdir(parents=True, exist_ok=True)
        for unfinished in set(self.folder.glob("_*")) - {(self.folder / old.venv).parent}:
            _remove(unfinished)
        self._announce_size(computer, upgrade=reusable)
        venv = self.folder / new.venv
        self._make_venv(venv, computer)
        if reusable:
            with self._stage("Keeping the libraries that have not changed"):
                self._link_files(self.folder / old.venv, venv)
        backend = f".[{','.join(new.extras)}]" if new.extras else "."
        self._libraries(venv, computer, "--exact", "--reinstall-package=skyfauna", backend)
        packages = "Lib" if sys.platform == "win32" else "lib/python3*"
        for unused in [
            p for name in _UNUSED for p in venv.glob(f"{packages}/site-packages/{name}")
        ]:
            _remove(unused)
        self._check(venv)
        new.write(self.folder)
        self._keep_only(venv)

    def add(self, extra: str) -> None:
        """Add an extra to the backend in use. uv changes nothing until every download is done."""
        stamp = Stamp.read(self.folder)
        if not stamp or stamp.source != source_hash(self.root):
            raise QgsProcessingException("Upgrade the backend first, with Set up Skyfauna.")
        self.feedback.pushInfo(
            f"Installing the libraries for '{extra}', a one-time download of under "
            f"{advice.EXTRA_MB} MB."
        )
        venv, computer = self.folder / stamp.venv, this_computer(stamp.nvidia, self.feedback)
        self._libraries(venv, computer, "--requirements=pyproject.toml", f"--extra={extra}")
        replace(stamp, extras=sorted({*stamp.extras, extra})).write(self.folder)
        self._keep_only(venv)

    def _keep_only(self, venv: Path) -> None:
        for path in set(self.folder.iterdir()) - {self.folder / NAME, venv.parent}:
            _remove(path)

    def _announce_size(self, computer: Computer, upgrade: bool) -> None:
        download_gb, disk_gb = advice.NVIDIA_GB if computer.nvidia else advice.SMALL_GB
        self.feedback.pushInfo(
            f"{'Upgrading' if upgrade else 'Installing'} the backend, with torch for "
            f"{'an NVIDIA card' if computer.nvidia else 'a computer with no NVIDIA card'}, in "
            f"{self.folder}. It downloads up to {download_gb} GB, and takes {disk_gb} GB of disk."
        )
        cached = sum(file.lstat().st_size for file in (self.folder / "cache").rglob("*"))
        lacking_gb = disk_gb - (shutil.disk_usage(self.folder).free + cached) / 1e9
        if lacking_gb > 0 and not upgrade:
            raise QgsProcessingException(
                f"Free {lacking_gb + 0.05:.1f} GB on the disk of {self.folder}, and try again."
            )

    def _make_venv(self, venv: Path, computer: Computer) -> None:
        with self._stage("Downloading Python"):
            archive = standalone.archive(
                computer.target,
                self.folder / "cache",
                self.environment,
                self.authorities,
                self.feedback,
            )
            shutil.unpack_archive(archive, venv.parent)
        self.feedback.setProgress(5)
        with self._stage("Downloading uv"):
            pin = f"uv=={pins.UV} --hash=sha256:{pins.UV_SHA256[computer.target]}"
            (listed := venv.with_name("uv.txt")).write_text(pin, encoding="utf-8")
            options = "--no-input", "--no-cache-dir", "--no-user", "--require-hashes"
            place = f"--target={venv.with_name('uv')}", f"--requirement={listed}"
            more = {"PIP_EXTRA_INDEX_URL": self.indexes} if self.indexes else {}
            self._run([*_pip(venv), "install", "--progress-bar=off", *options, *place], more)
        with self._stage("Making an environment"):
            python = f"--python={_base_python(venv)}"
            self._uv(venv, "venv", "--no-project", "--relocatable", python, str(venv))
        self.feedback.setProgress(10)

    def _libraries(self, venv: Path, computer: Computer, *wanted: str) -> None:
        # PyPI's torch is the NVIDIA build on Linux, and the CPU build elsewhere.
        on_linux = computer.target in (pins.LINUX, pins.LINUX_ARM)
        small_on_linux = on_linux and not computer.nvidia
        special = small_on_linux or (computer.nvidia and not on_linux)
        options = ["--only-binary=:all:", "--no-binary=skyfauna", f"--python={python_in(venv)}"]
        if self.indexes:
            options.append("--index-strategy=unsafe-best-match")  # as pip does
        elif special:
            options.append(f"--torch-backend={pins.CUDA if computer.nvidia else 'cpu'}")
        with self._stage("Downloading libraries"):
            text = pins.constraints(self.root, computer.macos_13, small_on_linux)
            (listed := venv.with_name("constraints.txt")).write_text(text, encoding="utf-8")
            options += [f"--constraints={listed.as_uri()}", f"--directory={self.root}"]
            self._uv(venv, "pip", "install", *options, *wanted, more=self._sources(venv))

    def _sources(self, venv: Path) -> dict[str, str]:
        """The package indexes as environment variables, so that no password is on a command line.

        uv does not read pip's settings, so pip's index is passed on too.
        """
        sources = {"UV_INDEX": self.indexes} if self.indexes else {}
        settings = "\n".join(self._run([*_pip(venv), "config", "list"]))
        found = dict(re.findall(r"^(\S+)\.index-url='(.+)'$", settings, re.MULTILINE))
        index = found.get(":env:") or found.get("install") or found.get("global")
        if index and not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & set(self.environment):
            sources["UV_DEFAULT_INDEX"] = index
        return sources

    def _check(self, venv: Path) -> None:
        if self._loads(venv):
            return
        if sys.platform != "win32":
            raise QgsProcessingException(advice.DOES_NOT_LOAD)
        self.feedback.pushInfo("Trying the Visual C++ runtime that came with QGIS.")
        if not (copy_cpp_runtime(_base_python(venv).parent) and self._loads(venv)):
            raise QgsProcessingException(advice.CPP_RUNTIME)

    def _loads(self, venv: Path) -> bool:
        self.feedback.setProgressText("Checking the backend")
        if not python_in(venv).exists():
            return False
        command = [str(python_in(venv)), *BACKEND, "diagnose"]
        lines = output_of(command, self.environment, self.feedback)[1]
        results = [json.loads(line) for line in lines if line.startswith('{"event": "result"')]
        if results and not results[0]["broken"]:
            return True
        self._show(results[0]["summary"] if results else lines)
        return False

    @contextmanager
    def _stage(self, stage: str) -> Iterator[None]:
        self.feedback.setProgressText(stage)
        try:
            yield
        except OSError as error:
            self._show(str(error).splitlines())
            raise QgsProcessingException(advice.after_failure(stage, str(error))) from None

    def _show(self, lines: Sequence[str]) -> None:
        for line in lines[-_LINES_SHOWN:]:
            self.feedback.pushConsoleInfo(_LOGIN.sub("", line)[:500])

    def _uv(self, venv: Path, *words: str, more: Mapping[str, str] | None = None) -> None:
        program = venv.with_name("uv") / "bin" / f"uv{python_in(venv).suffix}"
        options = "--no-python-downloads", "--system-certs", "--color=never"
        self._run([str(program), *words, *options, f"--cache-dir={self.folder / 'cache'}"], more)

    def _run(self, command: Sequence[str], more: Mapping[str, str] | None = None) -> list[str]:
        sizes_mb: dict[str, float] = {}
        done_mb = [0.0]

        def follow(line: str) -> None:
            if begun := re.match(r"Downloading (\S+) \(([\d.]+)([MG])iB\)", line):
                sizes_mb[begun[1]] = float(begun[2]) * (1024 if begun[3] == "G" else 1)
                self.feedback.pushConsoleInfo(line)
            elif (name := line.removeprefix("Downloaded ")) in sizes_mb:
                done_mb[0] += sizes_mb[name]
                self.feedback.setProgress(10 + 80 * done_mb[0] / sum(sizes_mb.values()))

        environment = {**self.environment, "PIP_REQUIRE_VIRTUALENV": "0", **(more or {})}
        status, lines = output_of(command, environment, self.feedback, follow)
        if status:
            raise OSError("\n".join(line for line in lines if not line.startswith("Download")))
        return lines

    def _link_files(self, old: Path, new: Path) -> None:
        """Hard-link the old files. uv replaces files without editing them, so the old are safe."""
        for file in old.rglob("*"):
            if self.feedback.isCanceled():
                raise QgsProcessingException(CANCELLED)
            if file.is_file() and not (place := new / file.relative_to(old)).exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(file, place)
                except OSError:  # FAT and some network drives have no links
                    shutil.copy2(file, place)


def _base_python(venv: Path) -> Path:
    return venv.with_name("python") / ("python.exe" if sys.platform == "win32" else "bin/python3")


def _pip(venv: Path) -> list[str]:
    """The standalone Python's pip, which reads the user's pip settings."""
    return [str(_base_python(venv)), "-I", "-X", "utf8", "-m", "pip", "--disable-pip-version-check"]


def _remove(path: Path) -> None:
    """Delete what can be deleted. Windows keeps files that are in use, until the next run."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)

"""Pictures of single animals in folders, and who each one is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skyfauna.errors import UserError
from skyfauna.files import Location, existing, files_under
from skyfauna.geometry import Array
from skyfauna.imagery.folders import image_files, images_among
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import resized

PORTRAIT_PX = 320  # the longest side that is read. A guess
_NARROWEST_PX = 8  # a thinner picture is stretched to this. A guess
_ID_CAMERA_FRAME = re.compile(r"(?!(?:19|20)\d\d_\d\d_\d\d$)(\d{1,5})_c?\d+(?:s\d+)?_\d+.*", re.I)
_PARTS_OF_A_SET = {"train", "test", "val", "query", "gallery", "images"}


@dataclass(frozen=True)
class Herd:
    """One species' pictures by individual, each individual's in order of name."""

    species: str
    pictures: dict[str, list[str]]

    def triplet(self, rng: np.random.Generator) -> list[str]:
        """Two pictures of one individual and one of another, or else the nearest to that."""
        twice = [name for name, own in self.pictures.items() if len(own) > 1]
        if not twice or len(self.pictures) < 2:
            return self.files[:1] * 2 + self.files[-1:]
        one = twice[rng.integers(len(twice))]
        other = rng.choice([name for name in self.pictures if name != one])
        drawn = *rng.choice(self.pictures[one], 2, replace=False), rng.choice(self.pictures[other])
        return [*map(str, drawn)]

    def halves(self) -> "tuple[Herd, Herd]":
        """A gallery of each individual's first pictures, and queries of its last: up to three.

        Neighbouring files are often frames of one video, so a random split would flatter.
        """
        each = {name: k for name, own in self.pictures.items() if (k := min(3, len(own) // 2))}
        return (
            Herd(self.species, {name: self.pictures[name][:k] for name, k in each.items()}),
            Herd(self.species, {name: self.pictures[name][-k:] for name, k in each.items()}),
        )

    @property
    def files(self) -> list[str]:
        return [file for own in self.pictures.values() for file in own]

    @property
    def names(self) -> Array:
        """The individual in each of `files`."""
        return np.repeat(list(self.pictures), [len(own) for own in self.pictures.values()])


def read_portrait(location: str) -> Array:
    """RGB, shrunk to at most PORTRAIT_PX along its longer side."""
    rgb = Photo(location).decode(PORTRAIT_PX)
    size = np.array(rgb.shape[1::-1])
    wanted = np.maximum(np.rint(size * min(PORTRAIT_PX / size.max(), 1)), _NARROWEST_PX)
    return resized(rgb, (int(wanted[0]), int(wanted[1])))


def read_gallery(location: Location) -> dict[str, list[str]]:
    """Each individual's pictures: all those under its subfolder, at any depth."""
    root, pictures = existing(location).resolve(), defaultdict(list)
    if not root.is_dir():
        raise UserError(f"{location} is not a folder. A gallery has one subfolder per individual.")
    for file in images_among(files_under(root)):
        if file.parent == root:
            raise UserError(
                f"{file} belongs to no individual. Put each picture in a subfolder that is named "
                "for its animal."
            )
        pictures[file.relative_to(root).parts[0]].append(str(file))
    return dict(pictures)


def read_herds(locations: Sequence[Location]) -> list[Herd]:
    """One herd per species folder, of subfolders per individual or files named ID_Cam_Frame."""
    folders = defaultdict(list)
    for file in dict.fromkeys(file for location in locations for file in image_files(location)):
        folders[Path(file).parent].append(file)
    herds: defaultdict[Path, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for folder, files in folders.items():
        named = [_ID_CAMERA_FRAME.fullmatch(Path(file).stem) for file in files]
        ids = [match[1] for match in named if match]
        if len(ids) == len(files) and len(set(ids)) > 1:
            for name, file in zip(ids, files, strict=True):
                herds[folder][name].append(file)
        else:
            herds[folder.parent][folder.name] = files
    return [Herd(_species_of(folder), dict(pictures)) for folder, pictures in herds.items()]


def _species_of(folder: Path) -> str:
    name = next((part for part in folder.parts[::-1] if part.lower() not in _PARTS_OF_A_SET), "")
    return re.sub(r"[-_]+", " ", name)

"""Adding confirmed pictures to a catalogue. Nothing is removed, and file names hold a hash."""

import hashlib
import re
import shutil
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import within_limit
from skyfauna.identify.matches import NEW, UNSURE
from skyfauna.identify.portraits import read_gallery, read_portrait
from skyfauna.outputs import replacing
from skyfauna.tables import write_csv

LOG = "catalogue.csv"
_PICTURE_LIMIT_MB = 500  # A guess, far above any portrait
_FOLDER_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)\w([\w .,#&()+-]{0,78}[\w)])?", re.I)


def planned(confirmed: pd.DataFrame, folder: Path, source: Path) -> pd.DataFrame:
    """The pictures to add, each with its `individual` and `file`. One bad row stops them all."""
    known = read_gallery(folder) if folder.exists() else {}
    owners = {_digest(Path(file)): name for name, files in known.items() for file in files}
    names, rows = set(known), []
    typed = {who.casefold() for who in confirmed["who"]}
    for row in confirmed.itertuples():
        where, picture = f"{source}, line {row.line}", Path(row.picture)
        digest = _digest(picture)
        name = owners.get(digest) if row.who == NEW else _catalogue_name(row.who, names, where)
        name = name or next(
            made
            for made in (f"animal-{n:04}" for n in count(1))
            if made not in typed and made not in map(str.casefold, names)
        )
        if owners.get(digest, name) != name:
            raise UserError(f"{where}: {row.query} is also given as {owners[digest]}. Keep one.")
        if digest not in owners:
            read_portrait(str(picture))  # an individual with no readable picture stops identify
            file = folder / name / f"{picture.stem[:80]}-{digest[:8]}{picture.suffix}"
            rows.append({"individual": name, "file": file, "query": row.query, "from": picture})
        owners[digest] = name
        names.add(name)
    return pd.DataFrame(rows, columns=["individual", "file", "query", "from"])


def _digest(file: Path) -> str:
    return hashlib.sha256(within_limit(file, _PICTURE_LIMIT_MB).read_bytes()).hexdigest()


def _catalogue_name(name: str, names: Collection[str], where: str) -> str:
    """The catalogue's spelling of a name, since a spreadsheet turns 007 into 7."""

    def plain(text: str) -> str:
        return re.sub(r"^0+(?=\d+$)", "", text.casefold())

    alike = [name] if name in names else sorted(one for one in names if plain(one) == plain(name))
    if len(alike) > 1:
        raise UserError(f"{where}: {name!r} could be {' or '.join(alike)}. Write it exactly.")
    if not alike and (name.casefold() == UNSURE or not _FOLDER_NAME.fullmatch(name)):
        raise UserError(f"{where}: {name!r} cannot name a folder. Use letters, digits and dashes.")
    return alike[0] if alike else name


def add(plan: pd.DataFrame, folder: Path, source: Path) -> None:
    """Write the log before copying, so that a stopped run can be repeated and loses no record."""
    entries = pd.DataFrame(
        {
            "individual": plan["individual"],
            "picture": [file.relative_to(folder).as_posix() for file in plan["file"]],
            "query": plan["query"],
            "matches": source.name,
            "added": datetime.now(UTC).isoformat(timespec="seconds"),
        },
        dtype=str,
    )
    before = (folder / LOG).read_bytes() if (folder / LOG).exists() else b""
    with replacing(folder / LOG) as scratch:
        write_csv(entries[[name.encode() not in before for name in entries["picture"]]], scratch)
        if before:
            rows = scratch.read_bytes().partition(b"\n")[2]
            scratch.write_bytes(before.rstrip(b"\r\n") + b"\r\n" + rows)
    for picture, file in zip(plan["from"], plan["file"], strict=True):
        with replacing(file) as scratch:
            shutil.copyfile(picture, scratch)

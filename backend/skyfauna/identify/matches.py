"""The table of matches, in which a person also writes down the ones that they confirm."""

from pathlib import Path

import pandas as pd

from skyfauna.files import absolute, relative
from skyfauna.tables import read_table, write_csv

NEW, UNSURE = "new", "unsure"
COLUMNS = [
    "query",
    "rank",
    "individual",
    "score",
    "confirmed",
    "answer",
    "new",
    "picture",
    "problem",
]
_READ = {name: name for name in ("query", "individual", "confirmed", "picture")}
_YES = {"yes", "y", "x", "true", "ok", "oui", "ja", "si", "sí", "wahr", "vrai", "✓"}
_NO = {"", "no", "n", "false", "non", "nein", "falsch", "faux", "-", "?"}


def write_matches(rows: pd.DataFrame, path: Path, folder: Path) -> None:
    pictures = [relative(picture, folder) for picture in rows["picture"].fillna("")]
    rows = rows.assign(picture=pd.Series(pictures, rows.index).where(rows["picture"].notna()))
    write_csv(rows.reindex(columns=COLUMNS).astype({"rank": "Int64"}), path, "%.6g")


def confirmed_in(path: Path) -> pd.DataFrame:
    """The confirmed rows' `query`, `picture`, `line` and `who`, which is a name or NEW."""
    table = read_table(path, _READ, list(_READ))
    rows = pd.DataFrame(table.cells, dtype=str).assign(line=table.lines)
    said = rows["confirmed"].str.casefold()
    who = rows["confirmed"].mask(said.isin(_YES), rows["individual"]).mask(said == NEW, NEW)
    pictures = [absolute(name.replace("\\", "/"), path.parent) for name in rows["picture"]]
    rows = rows.assign(who=who.replace("", NEW), picture=pictures)
    return rows[~said.isin(_NO)][["query", "picture", "line", "who"]]


def with_confirmed(rows: pd.DataFrame, confirmed: pd.DataFrame) -> pd.DataFrame:
    """Restore earlier confirmations, adding a row where the individual is no longer listed."""
    rows, more = rows.assign(confirmed=None), []
    of_picture = rows.groupby("picture").groups
    for picture, who in confirmed[["picture", "who"]].drop_duplicates().to_numpy():
        own = rows.loc[of_picture[picture]]
        if (there := own.index[own["individual"] == who]).size:
            rows.loc[there[0], "confirmed"] = "yes"
        else:
            said = {"confirmed": NEW} if who == NEW else {"confirmed": "yes", "individual": who}
            more.append(own[:1][["query", "picture"]].assign(**said))
    return pd.concat([rows, *more]).sort_index(kind="stable").reset_index(drop=True)

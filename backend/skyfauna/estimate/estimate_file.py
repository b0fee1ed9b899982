"""Write an estimate as JSON and its tables as CSV, and read the JSON back."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna import __version__
from skyfauna.errors import UserError
from skyfauna.files import Location, within_limit
from skyfauna.outputs import replacing
from skyfauna.settings import EstimateSettings
from skyfauna.survey.count import RESULTS, Count, Total
from skyfauna.tables import write_csv


def write_estimate(
    count: Count, total: Total, source: str | None, settings: EstimateSettings, output: Path
) -> None:
    record = {
        "standing": count.standing,
        "input": source,
        "settings": settings.record(),
        "version": __version__,
        "input_digest": count.digest,
    }
    if settings.ratio:
        record["ratios"] = json.loads(count.ratios.to_json(orient="records"))
    with replacing(output) as scratch:
        scratch.write_text(json.dumps(total.figures() | record, indent=2) + "\n", encoding="utf-8")


def write_tables(count: Count, output: Path) -> None:
    """Write the results, and any ratios beside them as NAME.ratios.csv."""
    tables = {output: pd.DataFrame(count.table[RESULTS.split()])}
    if len(count.ratios):
        tables[output.with_suffix(".ratios.csv")] = count.ratios
    for path, table in tables.items():
        with replacing(path) as scratch:
            write_csv(table, scratch, "%.10g")


def with_estimate(count: Count, estimate: Location, source: Path | None) -> Count:
    """Give the count an estimate file's total. The file must be of this survey as it is now."""
    try:
        values = dict(json.loads(within_limit(estimate, 10).read_bytes()))
        total, se, low, high = (float(values.pop(n)) for n in ("total", "se", "low", "high"))
        quantity, estimator, method = (values.pop(n) for n in ("quantity", "estimator", "method"))
        made_from = values["input"]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UserError(f"{estimate} is not the output of estimate.") from error
    if source and made_from and made_from != source.name:
        raise UserError(f"{estimate} is an estimate of {made_from}, not of {source.name}.")
    if values.get("input_digest") != count.digest or "standing" not in values:
        raise UserError(
            f"{source or 'The survey'} was reviewed or rerun after {estimate} was made, or an "
            "earlier Skyfauna made it. Run estimate again."
        )
    given = Total(total, se, low, high, quantity, estimator, method, values)
    return replace(count, total=given, problem=None, standing=values["standing"])

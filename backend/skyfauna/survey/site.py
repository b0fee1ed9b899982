"""A survey's site details, and how they are kept through a rerun or a merge."""

from collections.abc import Iterable

from skyfauna.survey.record import Site
from skyfauna.survey.survey import Survey


def site_of(survey: Survey) -> Site:
    return survey.record.site or Site()


def observers_of(survey: Survey) -> list[str]:
    """Who made the survey, as it was described."""
    return site_of(survey).observers


def latest_site(surveys: Iterable[Survey]) -> Site | None:
    sites = filter(None, (one.record.site for one in surveys))
    return max(sites, key=lambda site: site.described, default=None)


def with_site_of(survey: Survey, earlier: Survey) -> Survey:
    """Take the earlier survey's site details, but only if it is of the same imagery."""
    if not earlier.record.site or set(survey.keys.values()).isdisjoint(earlier.keys.values()):
        return survey
    return survey.noting(site=latest_site([survey, earlier]))

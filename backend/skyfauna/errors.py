"""Errors that a user can fix. Any other exception is a bug in Skyfauna."""

from os import PathLike


class UserError(Exception):
    """A mistake in the input or the set-up. The message says what, where, and what to do."""


class ImageError(UserError):
    """One image cannot be used. A survey lists it with its `cause` and carries on."""

    def __init__(self, location: str | PathLike[str], cause: str) -> None:
        super().__init__(f"{location}: {cause}")
        self.cause = cause

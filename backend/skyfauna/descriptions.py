"""Text about a species: how it looks from the air, and the clues that tell individuals apart.

It comes from the user, from the species table, or from a language model if the user names one.
"""

import hashlib
import json
import os
import re
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPException
from urllib.parse import urlsplit

from skyfauna.errors import UserError
from skyfauna.events import Reporter, some, track
from skyfauna.files import cache_folder
from skyfauna.outputs import replacing
from skyfauna.settings import CaptionSettings, ClueSettings, EndpointSettings
from skyfauna.species import clues_in_table, description_of
from skyfauna.store import ANSWERS

KEY_VARIABLE = "SKYFAUNA_API_KEY"
_TIMEOUT_S = 120  # per request to the language model. A guess
_MAX_BYTES = 1_000_000  # read from one reply. A guess
_MAX_CHARACTERS = 600  # in a usable answer. A guess
_DESCRIPTION_PROMPT = (
    "The user names an animal. In one plain sentence of under 30 words, say what it looks like "
    "from an aircraft: colour and body shape, and nothing that is too small to see from far above."
)
_CLUES = 4  # phrases per species, as in UniReID (section 3.4)
_CLUE_PROMPT = (
    "The user names an animal. Give four short phrases, one to a line and nothing else, that name "
    "what can be seen to differ between individuals of that kind."
)


def descriptions_of(
    names: Sequence[str], settings: CaptionSettings, learnt: Mapping[str, str], reporter: Reporter
) -> list[str] | None:
    """A description per name for OpenWildlife's sentence captions (section 6.2).

    Returns None for keyword captions. `learnt` has the descriptions that the model was trained on.
    """
    offered = settings.describe or settings.describe_with
    if settings.captions == "keyword" and offered:
        raise UserError("Descriptions are for sentence captions. Leave out --captions keyword.")
    if settings.captions == "keyword" or not (offered or learnt or settings.captions == "sentence"):
        return None
    given = by_name(settings.describe, names, "--describe")
    for name in track(names, len(names), "Describing species", reporter):
        if name not in given and settings.describe_with:
            given[name] = " ".join(
                _ask(_DESCRIPTION_PROMPT, name, settings, _is_short, "--describe").split()
            )
        given.setdefault(name, learnt.get(name, description_of(name)))
    if missing := [name for name in names if not given[name]]:
        reporter.warning(f"There is no description of {some(missing)}. Give one with --describe.")
    return [given[name] for name in names]


def clues_of(names: Sequence[str], settings: ClueSettings) -> dict[str, list[str]]:
    """UniReID's four phrases for each species (section 3.4)."""
    clues: dict[str, list[str]] = {name: [] for name in names}
    for text in settings.clue:
        ((name, phrase),) = by_name([text], names, "--clue").items()
        clues[name].append(phrase)
    for name, given in clues.items():
        if given and (len(given) != _CLUES or not all(given)):
            raise UserError(f"Give --clue {_CLUES} times for {name}, or not at all.")
        if not given and settings.describe_with:
            answer = _ask(_CLUE_PROMPT, name, settings, _holds_clues, "--clue")
            given += _phrases(answer)[-_CLUES:]
    return {name: given or clues_in_table(name) for name, given in clues.items()}


def _phrases(answer: str) -> list[str]:
    """The answer's lines, without the numbers and bullets that language models add."""
    lines = (re.sub(r"^\W*(\d+[.)])?\W*|\W+$", "", line) for line in answer.splitlines())
    return [line for line in lines if line]


def _holds_clues(answer: str) -> bool:
    """Whether it has the phrases, after at most one line of introduction."""
    return _is_short(answer) and len(_phrases(answer)) in (_CLUES, _CLUES + 1)


def _is_short(answer: str) -> bool:
    return 0 < len(answer) <= _MAX_CHARACTERS


def by_name(texts: Sequence[str], names: Sequence[str], flag: str) -> dict[str, str]:
    """Parse an option's `name: text` values. With one species, `name:` is optional."""
    known, given = {name.casefold(): name for name in names}, {}
    for text in texts:
        start, _, rest = text.partition(":")
        if name := known.get(start.strip().casefold()):
            given[name] = rest.strip()
        elif len(names) == len(texts) == 1:
            given[names[0]] = text.strip()
        else:
            raise UserError(
                f"{flag} {text!r} must begin with one of the species and a colon, as in "
                f"'{names[0]}: ...'."
            )
    return given


def _ask(
    prompt: str, name: str, settings: EndpointSettings, usable: Callable[[str], bool], instead: str
) -> str:
    """Ask the language model. Answers are cached, so a resumed run has the same caption."""
    url = str(settings.describe_with).rstrip("/").removesuffix("/chat/completions")
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": name}]
    body = json.dumps({"model": settings.language_model, "messages": messages}).encode()
    cached = cache_folder() / ANSWERS / hashlib.sha256(url.encode() + body).hexdigest()
    if cached.exists():
        return cached.read_text(encoding="utf-8")
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/chat/completions", body, headers)  # noqa: S310
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as reply:  # noqa: S310  # nosec B310
            answer = json.loads(reply.read(_MAX_BYTES))["choices"][0]["message"]["content"]
        text = answer.rpartition("</think>")[2].strip()
    except OSError as error:
        # Leave out the server's own message, since some servers repeat the API key in it.
        cause = f"status {error.code}" if hasattr(error, "code") else "no connection"
        raise UserError(
            f"{urlsplit(url).netloc} gave no description ({cause}). Check --describe-with, "
            f"--language-model and {KEY_VARIABLE}."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, HTTPException):
        raise UserError(f"{url} did not answer as an OpenAI-compatible endpoint does.") from None
    if not usable(text):
        raise UserError(f"{url} gave no short description of {name!r}. Give yours with {instead}.")
    with replacing(cached) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return text

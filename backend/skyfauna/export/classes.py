"""The life stage, sex and species in a label such as `adult female` or `seal pup`."""

import re
from collections.abc import Collection, Sequence

from skyfauna.descriptions import by_name
from skyfauna.text import folded

# Each word's lifeStage and sex, in GBIF's vocabularies.
_ADJECTIVES = {
    "adult": ("adult", ""),
    "subadult": ("subadult", ""),
    **dict.fromkeys(("juvenile", "immature", "young", "yearling", "newborn"), ("juvenile", "")),
    "female": ("", "female"),
    "male": ("", "male"),
}
_NOUNS = {
    **dict.fromkeys(
        ("pup", "weaner", "calf", "calve", "chick", "fawn", "lamb", "foal", "cub"), ("juvenile", "")
    ),
    **dict.fromkeys(("cow", "ewe", "doe", "hind", "mare"), ("adult", "female")),
    **dict.fromkeys(("bull", "ram", "buck", "stag", "stallion"), ("adult", "male")),
}
_CLASSES = _ADJECTIVES | _NOUNS
_UNCERTAIN_WORDS = {"non", "not", "or", "maybe", "possible", "?"}


def _words(label: str) -> list[str]:
    """The label's words in lower case, with class words made singular."""
    words = re.findall(r"[^\W_]+|\?", re.sub(r"\bsub[-_ ]", "sub", folded(label)))
    return [
        word[:-1] if word.removesuffix("s") in _CLASSES and word[-1] == "s" else word
        for word in words
    ]


def _class_words(label: str) -> list[str]:
    """The words that give age or sex. A noun counts only if last: a bull shark is not a bull."""
    words = _words(label)
    nouns = bool(words) and words[-1] in _NOUNS and words[-2:] != ["sea", "cow"]
    return [word for word in words if word in (_CLASSES if nouns else _ADJECTIVES)]


def stage_and_sex(label: str, labels: Collection[str]) -> tuple[str, str]:
    """Each is empty unless the label is unambiguous. `cow` with no other classes means cattle."""
    words = _class_words(label)
    alone = _words(label) == ["cow"] and not any(_class_words(one) for one in set(labels) - {label})
    if alone or _UNCERTAIN_WORDS.intersection(_words(label)):
        return "", ""
    # In `juvenile bull` the adjective gives the age.
    aged = [word for word in words if _ADJECTIVES.get(word, ("", ""))[0]] or words
    stages, sexes = {_CLASSES[word][0] for word in aged}, {_CLASSES[word][1] for word in words}
    if len(_NOUNS.keys() & words) > 1:
        return "", ""
    stage, sex = (
        values.pop() if len(values) == 1 else "" for values in (stages - {""}, sexes - {""})
    )
    return stage, sex


def scientific_names(given: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """The scientific name per label, from `--scientific-name`.

    A name given without a label applies to all the classes of one species, such as pup and cow.
    """
    bare = [text.strip() for text in given if ":" not in text]
    if len(bare) != 1 or not labels:
        return by_name(given, labels, "--scientific-name") if labels else {}
    names = by_name([text for text in given if ":" in text], labels, "--scientific-name")
    kinds = {
        label: " ".join(word for word in _words(label) if word not in _class_words(label))
        for label in labels
        if label not in names
    }
    if len(set(kinds.values())) > 1 and "" not in kinds.values():
        return by_name(given, labels, "--scientific-name")  # raises, to ask which is meant
    fitting = [label for label, kind in kinds.items() if kind == min(kinds.values())]
    return names | dict.fromkeys(fitting, bare[0])

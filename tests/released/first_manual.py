"""Write first-manual.json: the commands and names that the user docs of commit f3544d6 show.

It needs a checkout with that commit. test_first_manual.py reads only the JSON.
"""

import json
import re
import subprocess
from pathlib import Path

COMMIT = "f3544d6"


def git(*words):
    return subprocess.check_output(["git", *words], encoding="utf-8")


def sections(page):
    return dict(one.split("\n", 1) for one in page.split("\n## ")[1:])


def command_lines(text):
    """The arguments of each `skyfauna` line, in a code block or inline."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"(?:^|run |-m )skyfauna (.*?) *(?:#.*)?$", blocks, re.MULTILINE)
    return list(dict.fromkeys(lines + re.findall(r"`skyfauna ([^`]+)`", text)))


def command(section):
    return {
        "python": re.search(r"`api\.(.*?)`", section)[1],
        "flags": re.findall(r"-[\w-]+", " ".join(re.findall(r"^- `(-.*?)`", section, re.M))),
        "settings": re.findall(r"\[(\w+ settings)\]", section),
    }


def options(section):
    """The choices of each option. A switch is listed with its opposite."""
    rows = re.findall(r"^\| `(--.*?)` \|.*?(?:One of: (.*)\.)? \|$", section, re.MULTILINE)
    return {flags.replace("`, `", " "): choices for flags, choices in rows}


if __name__ == "__main__":
    files = git("ls-tree", "-r", "--name-only", COMMIT, "README.md", "docs").split()
    pages = {Path(one).stem: git("show", f"{COMMIT}:{one}") for one in files if one.endswith(".md")}
    reference = sections(pages["reference"])
    shown = {
        "lines": command_lines("".join(pages.values())),
        "example": re.search(r"```python\n(.*?)```", pages["python"], re.DOTALL)[1],
        "commands": {k: command(v) for k, v in reference.items() if not k.endswith(" settings")},
        "settings": {k: options(v) for k, v in reference.items() if k.endswith(" settings")},
        "algorithms": {
            re.search(r"`(skyfauna:\w+)`", one)[1]: " ".join(re.findall(r"`([A-Z]\w+)`", one))
            for one in sections(pages["algorithms"]).values()
        },
    }
    text = json.dumps(shown, indent=1, ensure_ascii=False) + "\n"
    Path(__file__).with_name("first-manual.json").write_text(text, encoding="utf-8")

"""Whatever a person does to a survey, and in any order, everything gives the one true number.

It uses only commands and files.
"""

import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from helpers import Heard, append, edit, photo, read
from skyfauna import api
from skyfauna.settings import AuditSettings, DetectSettings, FootprintSettings, LinkSettings

SEAL, AS_TAGGED = DetectSettings(find=("seal",), tile=600), FootprintSettings(align=False)
BY_PLACE = LinkSettings(appearance=False)
# Two photos 10 m apart. Each animal has a column of its own, and shows in one photo or in both.
PHOTOS_OF = {100: (0,), 200: (0, 1), 300: (0, 1), 400: (1,)}
NORTH_M = {100: -5, 200: 5, 300: 5, 400: 15}
animals = st.sampled_from(sorted(PHOTOS_OF))


class Truth:
    def __init__(self):
        self.status, self.label = dict.fromkeys(PHOTOS_OF, "unreviewed"), {}
        self.parted, self.drawn, self.ticked = set(), False, False

    def labels(self):
        present = [x for x, status in self.status.items() if status != "rejected"]
        twice = [x for x in present if x in self.parted]
        return sorted([self.label.get(x, "seal") for x in present + twice] + ["seal"] * self.drawn)

    def is_complete(self):
        return self.ticked and "unreviewed" not in self.status.values()


class Reviewing(RuleBasedStateMachine):
    start: Path
    audited = False

    @initialize()
    def copy_the_survey(self):
        self.root, self.moves = Path(tempfile.mkdtemp(dir=self.start.parent)), count()
        self.folder, self.truth = shutil.copytree(self.start, self.root / "here"), Truth()

    @property
    def file(self):
        return self.folder / "survey.gpkg"

    def set(self, x, values, file=None):
        edit(file or self.file, f"UPDATE detections SET {values} WHERE abs(x0 - {x}) < 9")

    def in_place(self, command, **options):
        """As the workspace runs it."""
        result = command(self.file, self.folder / "next.gpkg", **options)
        result.output.replace(self.file)
        return result

    @rule(x=animals, status=st.sampled_from(["rejected", "accepted", "unreviewed"]))
    def judge_or_undo(self, x, status):
        self.set(x, f"status = '{status}'")
        self.truth.status[x] = status
        if status == "accepted":  # a rejected box forgets its label on a rerun
            self.set(x, f"label = '{self.truth.label.get(x, 'seal')}'")
        elif status == "unreviewed":
            self.set(x, "label = 'seal'")
            self.truth.label.pop(x, None)

    @rule(x=animals)
    def reject_link_and_withdraw(self, x):
        self.judge_or_undo(x, "rejected")
        self.link()
        self.judge_or_undo(x, "unreviewed")

    @rule(x=animals)
    def relabel(self, x):
        self.truth.label[x] = "pup"
        self.judge_or_undo(x, "accepted")

    @rule()
    def draw_or_delete_an_animal(self):
        if self.truth.drawn:
            edit(self.file, "DELETE FROM detections WHERE score IS NULL")
        else:
            rows = read(self.file, "detections").sort_values("x0")[:1]
            drawn = rows[["image"]].assign(label="seal").set_geometry(rows.translate(20, -2))
            drawn.to_file(self.file, layer="detections", mode="a")
        self.truth.drawn = not self.truth.drawn

    @rule()
    def tick_or_untick(self):
        self.truth.ticked = not self.truth.ticked
        edit(self.file, f"UPDATE coverage SET complete = {int(self.truth.ticked)}")

    @precondition(lambda self: self.truth.status[200] == "accepted")
    @rule(status=st.sampled_from(["rejected", "accepted", "unreviewed"]))
    def same_or_different(self, status):
        self.link()
        ends = "SELECT id FROM detections WHERE abs(x0 - 200) < 9"
        edit(self.file, f"UPDATE links SET status = '{status}' WHERE from_id IN ({ends})")
        self.truth.parted = {200} if status == "rejected" else set()

    @precondition(lambda self: not self.truth.parted)
    @rule(x=animals)
    def take_a_colleagues_rejection(self, x):
        self.link()
        self.set(x, "status = 'rejected'", copy := shutil.copy(self.file, self.folder / "b.gpkg"))
        theirs = api.link(copy, self.folder / "c.gpkg", linking=BY_PLACE).output
        rows = read(theirs, "reviews")[len(read(self.file, "reviews")) :]
        theirs.unlink()
        append(rows, self.file)
        self.truth.status[x] = "rejected"
        self.link()  # so that the next edit starts from what the map shows

    @precondition(lambda self: not self.truth.parted)
    @rule(x=animals, ours_first=st.booleans(), decision=st.sampled_from(["accepted", "rejected"]))
    def differ_merge_and_decide(self, x, ours_first, decision):
        self.judge_or_undo(x, "unreviewed")
        self.link()
        self.set(x, "status = 'rejected'", copy := shutil.copy(self.file, self.folder / "b.gpkg"))
        self.set(x, "status = 'accepted'")
        files = [self.file, copy] if ours_first else [copy, self.file]
        result = api.merge(*files, self.folder / "next.gpkg", reporter=Heard())
        result.output.replace(self.file)
        self.check_the_message_and_the_map(result)
        assert len(read(self.file, "conflicts")) == len(PHOTOS_OF[x])
        self.judge_or_undo(x, decision)
        self.link()
        assert read(self.file, "conflicts").empty

    @precondition(lambda self: not self.truth.parted)
    @rule(x=animals)
    def delete_unreviewed_and_count_again(self, x):
        self.judge_or_undo(x, "unreviewed")
        self.link()
        edit(self.file, f"DELETE FROM detections WHERE abs(x0 - {x}) < 9")
        self.truth.status[x] = "rejected"
        self.count_again()

    @rule()
    def link(self):
        self.check_the_message_and_the_map(self.in_place(api.link, linking=BY_PLACE))

    @rule()
    def count_again(self):
        options = {"linking": BY_PLACE, "placement": AS_TAGGED}
        self.check_the_message_and_the_map(
            api.survey([self.folder / "photos"], self.folder, SEAL, **options)
        )

    @rule()
    def detect_again(self):
        api.detect([self.folder / "photos"], self.file, SEAL, AS_TAGGED)

    @rule()
    def audit_everything(self):
        self.in_place(api.audit, sampling=AuditSettings(size=4))
        for x, status in self.truth.status.items():
            self.judge_or_undo(x, "accepted" if status == "unreviewed" else status)
        edit(self.file, "UPDATE audit SET complete = 1")
        self.truth.ticked = self.audited = True
        self.link()

    @rule()
    def move_the_folder(self):
        self.folder = self.folder.rename(self.root / f"moved {next(self.moves)}")

    def check_the_message_and_the_map(self, result):
        labels, shown = self.truth.labels(), read(self.file, "individuals")
        assert result.summary and f"{len(labels)} individual" in " ".join(result.summary)
        assert sorted(shown["label"][shown["counted"]]) == labels

    @invariant()
    def there_is_one_number(self):
        labels, complete = self.truth.labels(), self.truth.is_complete()
        rows = pd.read_csv(api.export(self.file, self.folder / "a.csv").output)
        assert sorted(rows["label"]) == labels
        page = api.report(self.file, self.folder / "r.html", reporter=Heard()).output.read_text()
        assert f'class="count">{len(labels)} ' in page
        # An audit that has been reopened gives no total until it is finished again.
        if complete or not self.audited:
            figures = api.estimate(self.file).figures
            assert figures["total"] == pytest.approx(len(labels))
            assert (figures.get("standing") == "complete") == complete


def test_every_place_gives_the_true_count_after_every_step(tmp_path, blobs, monkeypatch):
    monkeypatch.setattr("skyfauna.report.map.map_png", lambda *_: None)  # it is slow to draw
    Reviewing.start = tmp_path / "start"
    for n in range(2):
        rows = {x: 200 - 20 * (NORTH_M[x] - 10 * n) for x in PHOTOS_OF if n in PHOTOS_OF[x]}
        boxes = [(x, y - 8, x + 30, y + 8) for x, y in rows.items()]
        photo(Reviewing.start / "photos" / f"{n}.jpg", 0, 10 * n, 2 * n, boxes)
    api.survey([Reviewing.start / "photos"], Reviewing.start, SEAL, linking=BY_PLACE)
    runs = int(os.environ.get("SKYFAUNA_MACHINE_RUNS", "3"))
    quick = settings(
        max_examples=runs,
        stateful_step_count=8,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Reviewing, settings=quick)
    # So few runs may miss these.
    (machine := Reviewing()).copy_the_survey()
    machine.differ_merge_and_decide(200, False, "accepted")
    machine.delete_unreviewed_and_count_again(300)
    machine.there_is_one_number()

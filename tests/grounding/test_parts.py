import os
import subprocess
from collections import defaultdict

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from helpers import RedBlobs, field
from skyfauna.detect.openwildlife_network import Grounder
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.grounding import swin
from skyfauna.grounding.captions import Captioner
from skyfauna.grounding.checkpoint import read_tensors
from skyfauna.grounding.samplers import GatherSampler, PlainSampler
from skyfauna.hub import fetch

sides = st.integers(1, 9)


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.BertTokenizer.from_pretrained(fetch("bert-tokenizer", QUIET))


@given(st.lists(st.tuples(sides, sides), min_size=1, max_size=4), st.integers(0, 999))
def test_gathering_equals_grid_sampling_inside_and_outside_the_maps(shapes, seed):
    torch.manual_seed(seed)
    values = torch.randn(2, sum(h * w for h, w in shapes), 3, 4, requires_grad=True)
    x, y, weights = random = torch.rand(3, 2, 20, 3, len(shapes), 2, requires_grad=True)
    x, y = 13 * x - 2, 13 * y - 2
    plain, fast = (kind(values, shapes)(x, y, weights) for kind in (PlainSampler, GatherSampler))
    assert torch.allclose(plain, fast, atol=1e-4)
    slopes = (
        torch.autograd.grad(v.sin().sum(), [values, random], retain_graph=True)
        for v in (plain, fast)
    )
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [(20, 33), (112, 112), (301, 190)])
@torch.no_grad()
def test_our_swin_pass_equals_the_stock_one(size):
    torch.manual_seed(0)
    config = transformers.SwinConfig(
        embed_dim=16, depths=[2, 2], num_heads=[1, 2], out_indices=[1, 2]
    )
    backbone, values = transformers.SwinBackbone(config).eval(), torch.randn(1, 3, *size)
    for value in backbone.parameters():
        value += torch.randn_like(value) / 5
    pairs = zip(swin.feature_maps(backbone, values), backbone(values).feature_maps, strict=True)
    assert all(torch.allclose(ours, stock, atol=1e-3) for ours, stock in pairs)


words = st.sampled_from(
    ["seal", "narwhal", "St. Kilda", "gull?", "[SEP]x", "éland", "(pup)", "a_b"]
)


@given(
    st.lists(st.lists(words, min_size=1, max_size=3).map(" ".join), min_size=1, max_size=60),
    st.booleans(),
)
def test_long_lists_are_split_and_no_name_is_cut(tokenizer, names, sentences):
    said = [f"Number {n} is grey" for n in range(len(names))] if sentences else None
    captions = Captioner(tokenizer, 64, names, said).split(range(len(names)))
    assert [n for caption in captions for n in caption.species] == list(range(len(names)))
    for caption in captions:
        tokens = np.array(tokenizer.convert_ids_to_tokens(tokenizer(caption.text)["input_ids"]))
        assert len(tokens) <= 64
        for number, own in zip(caption.species, caption.tokens, strict=True):
            letters = names[number].lower().replace("é", "e")
            assert "".join(tokens[own]).replace("#", "") == "".join(filter(str.isalpha, letters))


def test_a_description_that_cannot_fit_is_refused(tokenizer):
    with pytest.raises(UserError, match=r"'gull' has 312 tokens"):
        Captioner(tokenizer, 256, ["gull"], ["grey " * 300]).split([0])


class Capped(Grounder):
    """Finds red squares, until its queries run out."""

    def __init__(self, queries):
        self._queries, self._species, self._padded_px, self.passes = queries, np.array([0]), 0, 0

    def queries(self, rgb):
        self.passes += 1
        found = RedBlobs()._boxes(rgb.astype(int)).xyxy[: self._queries]
        xyxy, scores = np.zeros((self._queries, 4)), np.zeros((self._queries, 1))
        xyxy[: len(found)], scores[: len(found)] = found, 0.9
        return [(xyxy, scores)]


@pytest.mark.parametrize(
    ("queries", "passes", "whole"), [(900, 1, True), (180, 21, True), (20, 21, False)]
)
def test_a_tile_that_fills_its_queries_is_subdivided(queries, passes, whole):
    colony = [(x, y, x + 9, y + 9) for x in range(5, 400, 25) for y in range(5, 400, 25)]
    grounder = Capped(queries)
    found = grounder.tile(field(400, 400, colony))
    assert (grounder.passes, found.saturated) == (passes, not whole)
    assert (sorted(map(tuple, found.xyxy)) == colony) == whole


@pytest.mark.parametrize("call", [os.mkdir, subprocess.call, eval])
def test_a_checkpoint_cannot_run_code(call, tmp_path):
    class Trap:
        def __reduce__(self):
            commands = {subprocess.call: ["touch", str(mark)], eval: f"open({str(mark)!r}, 'w')"}
            return call, (commands.get(call, str(mark)),)

    mark = tmp_path / "ran"
    meta = {"trap": Trap(), "log": defaultdict(list, a=[np.arange(3)])}
    torch.save({"meta": meta, "state_dict": {"module.w": torch.ones(2)}}, tmp_path / "a.pth")
    if call is os.mkdir:
        with pytest.raises(UserError, match="asks to run code"):
            read_tensors(tmp_path / "a.pth")
    else:
        assert read_tensors(tmp_path / "a.pth")["w"].tolist() == [1, 1]
    assert not mark.exists()


def test_a_file_that_is_no_checkpoint_is_named(tmp_path):
    (tmp_path / "page.pth").write_text("<html>Sign in</html>")
    with pytest.raises(UserError, match=r"page\.pth is damaged"):
        read_tensors(tmp_path / "page.pth")

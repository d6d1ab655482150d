"""Ragged batches, half of whose padded size is empty, beside their padded form and PyTorch."""

import torch
from harness import Budget, PyTorch, Race, case
from torch.nn import functional as F

HEADS, WIDTH = 8, 64
SPREAD = list(range(256, -1, -16))
# The least that skipping padding can save: the members are full or empty, so the work falls by just half.
ALL_OR_NOTHING = [256, 0] * 8


def against_padding(lengths, hidden, gain=1.6):
    """The share of the padded form's time that the nested one takes, where the mask adds `hidden` to the padding.

    os.clock counts every thread, so there is one.
    """
    script = f"""
        local wick = require "wick"
        local attend = wick.nn.functional.scaled_dot_product_attention
        wick.set_num_threads(1)
        local lengths, padded, ragged = {{ {", ".join(map(str, lengths))} }}, {{}}, {{}}
        for i = 1, 3 do
          padded[i] = wick.randn(#lengths, {max(lengths)}, {HEADS}, {WIDTH})
          ragged[i] = wick.nested.from_padded(padded[i], lengths):transpose(2, 3)
          padded[i] = padded[i]:transpose(2, 3)
        end
        local mask = wick.where(wick.arange({max(lengths)}):lt(wick.tensor(lengths):view(-1, 1, 1, 1)), 0, {hidden}):float()
        local function seconds(inputs, mask)
          local start = os.clock()
          attend(inputs[1], inputs[2], inputs[3], mask):free()
          return os.clock() - start
        end
        local with_padding, without = math.huge, math.huge
        for _ = 1, 20 do
          with_padding, without = math.min(with_padding, seconds(padded, mask)), math.min(without, seconds(ragged))
        end
        print(100 * without / with_padding)
    """
    return Budget(script, round(100 / gain, 1), "%")


case("nested/over-padded")(lambda: against_padding(SPREAD, "-1e9"))
case("nested/over-padded-worst")(lambda: against_padding(ALL_OR_NOTHING, "-1e9"))
# Behind minus infinity or false, the padded form skips the hidden keys too, and does only 1.45 times the work.
case("nested/over-skipping")(lambda: against_padding(SPREAD, "-math.huge", 0.9 * 1.45))


@case("nested/attention")
def attention():
    lengths = torch.tensor(SPREAD[:-1])
    values = torch.randn(int(lengths.sum()), HEADS, WIDTH)
    # On the cpu a loop over the members is far quicker than PyTorch's own nested attention.
    members = [member.transpose(0, 1)[None] for member in values.split(lengths.tolist())]

    def attend():
        return torch.cat([F.scaled_dot_product_attention(x, x, x)[0].transpose(0, 1) for x in members])

    setup = "local x = wick.nested.nested_tensor_from_jagged(values, { lengths = lengths }):transpose(2, 3)"
    wick = "F.scaled_dot_product_attention(x, x, x):transpose(2, 3):values()"
    return Race(wick, [PyTorch(attend)], {"values": values, "lengths": lengths}, setup)

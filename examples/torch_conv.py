"""torch's quantised conv2d, engine x86, as a target. docs/libraries.md says how to fuzz it."""

import torch

import whgfuzz

# On x86, torch asks for 7-bit activations (reduce_range), since some kernels add pairs of products in 16 bits.
DOMAIN = "conv[source_bits<=7, weight_bits<=8, acc_bits<=24, stride<=64, pad<=64]"
torch.backends.quantized.engine = "x86"
torch.set_num_threads(1)


def accumulate(x, weights, stride, pad, groups):
    x_zero, w_zero = max(0, -int(x.min())), -128 * (weights.dtype == "uint8")
    x, weights = torch.tensor(x[None]).float(), torch.tensor(weights).float()
    qx = torch.quantize_per_tensor(x, 1.0, x_zero, torch.quint8)
    qw = torch.quantize_per_tensor(weights, 1.0, w_zero, torch.qint8)
    # The output has 8 bits, so one run shows only the accumulators near -bias. A float conv says where to look.
    guess = torch.conv2d(x.double(), weights.double(), None, stride, pad, 1, groups)[0]
    acc = guess.flatten(1).float()
    unseen = torch.ones_like(acc, dtype=torch.bool)
    while unseen.any():
        aim = unseen.byte().argmax(1, keepdim=True)
        centre = acc.gather(1, aim)
        packed = torch.ops.quantized.conv2d_prepack(qw, -centre[:, 0], stride, pad, [1, 1], groups)
        y = torch.ops.quantized.conv2d(qx, packed, 1.0, 128).dequantize()[0].flatten(1)
        seen = unseen & (y.abs() < 127).scatter(1, aim, True)  # If the element aimed at is clamped, it is wrong.
        acc, unseen = torch.where(seen, y + centre, acc), unseen & ~seen
    return acc.reshape(guess.shape).numpy()


if __name__ == "__main__":
    whgfuzz.serve_conv(accumulate, domain=DOMAIN)

"""ncnn's int8 Convolution and ConvolutionDepthWise as a target. docs/libraries.md says how to fuzz it."""

import ncnn
import numpy as np

import whgfuzz

# ncnn quantises to [-127, 127] and returns float32.
DOMAIN = "conv[source_min>=-127, source_max<=127, weight_min>=-127, weight_max<=127, acc_bits<=25, stride<=64, pad<=64]"
INT8_TAG = (0x000D4B38).to_bytes(4, "little")


def accumulate(x, weights, stride, pad, groups):
    channels, _, height, width = weights.shape
    layer = "Convolution conv 1 1 x acc" if groups == 1 else f"ConvolutionDepthWise conv 1 1 x acc 7={groups}"
    geometry = f"0={channels} 1={width} 11={height} 3={stride[1]} 13={stride[0]} 4={pad[1]} 14={pad[0]}"
    scales = np.ones((channels if groups == 1 else groups) + 1, np.float32)  # The weights' scales, then the input's.
    model = INT8_TAG + weights.astype(np.int8).tobytes() + bytes(-weights.size % 4) + scales.tobytes()
    source = np.ascontiguousarray(x, np.float32)
    with ncnn.Net() as net:
        net.opt.num_threads = 1
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_bf16_storage = False
        net.load_param_mem(f"7767517\n2 2\nInput x 0 1 x\n{layer} {geometry} 6={weights.size} 8=1\n")
        net.load_model_mem(model)
        with net.create_extractor() as extractor:
            extractor.input("x", ncnn.Mat(source).clone())
            status, acc = extractor.extract("acc")
            if status:
                raise RuntimeError(f"ncnn returned {status}")
            # serve_conv takes whole numbers only. This makes garbage a wrong value instead of a crash.
            return np.nan_to_num(np.array(acc)).clip(-(2**31), 2**31).round()


if __name__ == "__main__":
    whgfuzz.serve_conv(accumulate, domain=DOMAIN)

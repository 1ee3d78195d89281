"""A target that adds a stale value to its first output. `heap`: what the last request left. `chance`: 1, at times."""

import json
import random
import sys

import whgfuzz_checker

# Each start gets the next seed.
with open("starts", "ab") as starts:
    starts.write(b".")
    stale, chance = 0, random.Random(starts.tell())
for line in sys.stdin:
    request, decodes = json.loads(line), []
    try:
        model = whgfuzz_checker.load(bytes.fromhex(request["graph"]))
        for decode in request["decodes"]:
            inputs = [([*map(int, one["shape"])], [*map(int, one["data"])]) for one in decode["inputs"]]
            outputs = model.decode(inputs, decode["scalars"])
            if sys.argv[1] == "chance":
                stale = 1 if max(inputs[0][1]) >= 7 and chance.random() < 0.25 else 0
            outputs[0][1][0] ^= stale
            stale = 1 if inputs[0][1][0] >= 50 else 0
            decodes.append({"outputs": [{"shape": shape, "data": data} for shape, data in outputs]})
    except whgfuzz_checker.Refused:
        print(json.dumps({"id": request["id"], "load": "unsupported"}), flush=True)
    else:
        print(json.dumps({"id": request["id"], "load": "ok", "decodes": decodes}), flush=True)

"""A correct target that starts quickly, with the misbehaviours that its one argument, a JSON object, asks for.

by_id          {id: "crash" | "exit" | "skip" | "wrong" | "refuse" | "garbage" | "non-latin" | "die-at-exit"
               | "profile" | "profile-and-wrong"}
always         one of those, for every request
wrong_over     [value, probability]: a wrong output, that often, if an input value is at least that
crash_once     a file; the first process to get 20 requests while it is absent makes it and crashes
wedge_after    requests that a process answers before it stops answering
sleep          [seconds, file]: makes the file, and takes that long over each request
at_exit        [status, log]; a negative status is a signal
"""

import json
import os
import random
import signal
import sys
import time

import whgfuzz_checker

script = json.loads(sys.argv[1])


def result_of(model, decode):
    inputs = [([*map(int, tensor["shape"])], [*map(int, tensor["data"])]) for tensor in decode["inputs"]]
    try:
        outputs = model.decode(inputs, decode["scalars"])
    except whgfuzz_checker.Refused as refused:
        return {"refuse": refused.code}
    least, probability = script.get("wrong_over", (0, 0))
    if any(value >= least for _, data in inputs for value in data) and random.random() < probability:
        outputs[0][1][0] ^= 1
    return {"outputs": [{"shape": shape, "data": data} for shape, data in outputs]}


def reply_to(request):
    try:
        model = whgfuzz_checker.load(bytes.fromhex(request["graph"]))
    except whgfuzz_checker.Refused as refused:
        return {"id": request["id"], "load": refused.code}
    return {"id": request["id"], "load": "ok", "decodes": [result_of(model, one) for one in request["decodes"]]}


for number, line in enumerate(sys.stdin, 1):
    request = json.loads(line)
    reply, action = reply_to(request), script.get("by_id", {}).get(request["id"], script.get("always"))
    if number > script.get("wedge_after", number):
        time.sleep(3600)
    if "sleep" in script:
        seconds, marker = script["sleep"]
        with open(marker, "w") as stream:
            stream.write(str(os.getpid()))
        for _ in range(50):
            time.sleep(seconds / 50)
    if number == 20 and "crash_once" in script and not os.path.exists(script["crash_once"]):
        os.close(os.open(script["crash_once"], os.O_CREAT))
        action = "crash"
    if action in ("profile", "profile-and-wrong"):
        reply["profiles"], action = ["acc64"], action.partition("-and-")[2]
    if action == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "exit":
        sys.exit(3)
    elif action == "wrong":
        reply["decodes"][0]["outputs"][0]["data"][0] += 1
    elif action == "die-at-exit":
        script["at_exit"] = -signal.SIGKILL, ""
    elif action == "garbage":
        reply = []
    elif action:
        load = {"skip": "unsupported", "refuse": "model_mismatch", "non-latin": "\u62d2\u5426"}[action]
        reply = {"id": request["id"], "load": load}
    print(json.dumps(reply), flush=True)

status, log = script.get("at_exit", (0, ""))
print(log, file=sys.stderr, flush=True)
if status < 0:
    os.kill(os.getpid(), -status)
sys.exit(status)

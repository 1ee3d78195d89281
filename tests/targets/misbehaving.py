"""A target that answers from a vector file, and misbehaves in one way on the vector whose id ends in /1.

Usage: misbehaving.py MODE VECTORS PID_FILE
"""

import json
import os
import signal
import sys
import time

mode, vectors, pid_file = sys.argv[1:]
with open(vectors) as stream:
    stored = {vector["id"]: vector for vector in map(json.loads, stream)}


def note_pid():
    with open(pid_file, "a") as pids:
        pids.write(f"{os.getpid()}\n")


def sleep_for_ever():
    while True:
        time.sleep(60)


def fork_a_sleeper(*, own_session=False):
    read, write = os.pipe()
    if os.fork() == 0:
        if own_session:
            os.setsid()
        note_pid()
        os.write(write, b"!")
        sleep_for_ever()
    os.read(read, 1)


def flood(descriptor, chunk):
    while True:
        os.write(descriptor, chunk)


def misbehave(reply):
    match mode:
        case "crash":
            print("boom at address 0x1234", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            sys.exit(0)
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            sleep_for_ever()
        case "fork":
            fork_a_sleeper()
        case "fork-away":
            fork_a_sleeper(own_session=True)
        case "fork-and-crash":
            fork_a_sleeper()
            os._exit(7)
        case "close-output":
            os.close(1)
            sleep_for_ever()
        case "close-everything-and-exit":
            os.closerange(0, 3)
            time.sleep(0.1)
            os._exit(1)
        case "close-errors":
            os.close(2)
        case "flood-output":
            flood(1, b"x" * 65536)
        case "flood-output-lines":
            flood(1, b"chatter\n" * 4096)
        case "flood-errors":
            flood(2, b"e" * 65536)
        case "chatty-errors":
            sys.stderr.write("e" * 5_000_000)
        case "log-line":
            print("loading model")
        case "wrong-id":
            reply["id"] = "another"
        case "missing-key":
            del reply["load"]
        case "float":
            reply["decodes"][0]["outputs"][0]["data"][0] = 1.0
        case "too-few-decodes":
            reply["decodes"] = []
        case "unsupported":
            reply = {"id": reply["id"], "load": "unsupported"}
        case "other-refusal":
            reply["decodes"][-1] = {"refuse": "bad input"}
        case "wrong-profile":
            reply["profiles"] = ["acc64"]
        case "wrong-shape":
            reply["decodes"][0]["outputs"][0]["shape"].append(1)
        case "wrong-value":
            reply["decodes"][0]["outputs"][0]["data"][1] = 2**64 + 4
        case "markup":
            print("\x1b]0;title\x07\x1b[31m<b>&\x00\udcff", file=sys.stderr, flush=True)
            reply = {"id": reply["id"], "load": "\x1b[2J[red]</failure>\x00../../x"}
    return reply


note_pid()
if mode == "never-read":
    sleep_for_ever()
for line in sys.stdin:
    vector = stored[json.loads(line)["id"]]
    answer = {"id": vector["id"], "load": vector["load"], "profiles": vector["profiles"][::-1], "extra": None}
    answer["decodes"] = [decode["expect"] for decode in vector["decodes"]]
    if vector["id"].endswith("/1"):
        answer = misbehave(answer)
    print(json.dumps(answer), flush=mode != "no-flush")

"""A correct target that takes its time: `slow.py SECONDS_BEFORE_READING SECONDS_AFTER_READING SECONDS_A_BYTE`."""

import subprocess
import sys
import time

before, after, for_a_byte = map(float, sys.argv[1:])
time.sleep(before)
with subprocess.Popen(
    [sys.executable, "-m", "whgfuzz", "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
) as inner:
    for line in sys.stdin.buffer:
        time.sleep(after + for_a_byte * len(line))
        after = 0
        inner.stdin.write(line)
        inner.stdin.flush()
        sys.stdout.buffer.write(inner.stdout.readline())
        sys.stdout.flush()

"""whgfuzz, ended by a signal just before its Nth change to a file under the current folder.

Usage: killed.py SIGNAL N ARGUMENT...
"""

import os
import sys
import time

from whgfuzz._cli import main

number, remaining = int(sys.argv[1]), int(sys.argv[2])
parent, here = os.getpid(), os.getcwd()


def watch(event, arguments):
    global remaining
    is_change = event in ("os.rename", "os.remove") and os.getpid() == parent
    if is_change and os.path.lexists(arguments[0]) and os.path.abspath(arguments[0]).startswith(here):
        remaining -= 1
        if remaining == 0:
            os.kill(parent, number)
            # Time for any other thread to take the signal.
            time.sleep(0.1)


sys.addaudithook(watch)
main(sys.argv[3:], prog_name="whgfuzz")

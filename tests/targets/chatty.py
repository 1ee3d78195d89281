"""A correct target whose feedback is what its one argument says: flood, names, or any text to put there as it is."""

import itertools
import json
import sys

from whgfuzz._core.vector import reply_line
from whgfuzz._files import fields
from whgfuzz_oracle.solve import solve

numbers = itertools.count()


def feedback():
    if sys.argv[1] == "flood":
        many = list(itertools.islice(numbers, 5000))
        return json.dumps({"edges": many, "constants": many, "paths": [f"p{number}" for number in many[:200]]})
    if sys.argv[1] == "names":
        return json.dumps({"paths": ["<script>alert(1)</script>", "\x1b[2J[bold]red"]})
    return sys.argv[1]


for line in sys.stdin.buffer:
    request = fields.parse_object(line)
    reply = reply_line(request["id"], solve(fields.case(request)).answer).decode()
    print(f'{reply[:-2]},"feedback":{feedback()}}}', flush=True)

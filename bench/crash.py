"""The long crash run, as root from the top of the checkout, after scripts/test has made its environment:

    PATH=$PWD/.venv-test/bin:$PATH tests/rig/sandbox python3 bench/crash.py --kills 1000

It exits 1 if a message was lost, doubled, reordered or cut. tests/reliability/crash.py is the run itself.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.speed.kit import machine
from tests.reliability import crash

_ROUND = 100  # kills on one machine; a stand-in slows down as its conversation grows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="fixes whom the kills hit, but not when")
    options = parser.parse_args()
    totals, began = Counter[str](), time.monotonic()
    for done in range(0, options.kills, _ROUND):
        with machine() as node:
            try:
                counts = crash.run(node, min(_ROUND, options.kills - done), options.seed + done)
            except Exception:
                print(node.log[-5000:], file=sys.stderr)
                raise
            counts["tracebacks"] = node.log.count("Traceback (most recent call last)")
            if counts["tracebacks"]:
                print(node.log, file=sys.stderr)
        totals.update(counts)
        print(f"{time.monotonic() - began:5.0f} s: {dict(+counts)}", file=sys.stderr, flush=True)
    faults = (*crash.FAULTS, "tracebacks")
    totals.update({"failed, with a notice": 0})
    for name in (*sorted(totals.keys() - set(faults)), *faults):
        print(f"{totals[name]:8} {name}")
    return int(any(totals[name] for name in faults))


if __name__ == "__main__":
    sys.exit(main())

"""Time CTP against its baselines. Needs the `benchmarks` extra and Chromium."""

import argparse
import sys

from benchmarks.pages import ROOT, hardware, markdown, publish
from benchmarks.speed.clock import Bench
from benchmarks.speed.engine import fits, long_history, reading, scaling
from benchmarks.speed.gpu import gpu
from benchmarks.speed.questions import large_questions, what_ifs
from benchmarks.speed.solvers import solvers
from benchmarks.speed.startup import startup
from ctp_engine.device import choose_device
from ctp_engine.errors import InputError

TABLES = {
    "what-ifs": what_ifs,
    "large-questions": large_questions,
    "solvers": solvers,
    "reading": reading,
    "startup": startup,
    "long-history": long_history,
    "fits": fits,
    "scaling": scaling,
    "gpu": gpu,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--device", default="cpu")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--publish", action="store_true", help="also write the tables into docs/speed.md")
    what.add_argument("--quick", action="store_true", help="tiny sizes, only to check that everything runs")
    args = parser.parse_args()
    try:
        bench = Bench(str(choose_device(args.device)), args.quick)
    except InputError as error:
        parser.error(str(error))

    print(hardware(bench.device), flush=True)
    for name in args.tables:
        rows = []
        for row in TABLES[name](bench):
            print(*row.values(), sep=" | ", file=sys.stderr)  # a table can take an hour
            rows.append(row)
        table = markdown(rows)
        print(f"\n{name}\n\n{table}", flush=True)
        if args.publish and rows:
            publish(ROOT / "docs" / "speed.md", name, table)


if __name__ == "__main__":
    main()

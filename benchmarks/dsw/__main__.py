"""Print one of the tables in docs/dsw.md, as Markdown.

python -m benchmarks.dsw simulated      # needs the `benchmarks` extra
python -m benchmarks.dsw coverage
python -m benchmarks.dsw real visits.csv.gz
"""

import argparse
from pathlib import Path

from benchmarks.dsw.coverage import coverage
from benchmarks.dsw.real import real_pairs
from benchmarks.pages import markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    tables = parser.add_subparsers(dest="table", required=True)
    simulated = tables.add_parser("simulated", help="errors of every method at each gamma")
    simulated.add_argument("--patients", type=int, default=1000)
    simulated.add_argument("--seeds", type=int, default=2)
    covering = tables.add_parser("coverage", help="how often the average effect's interval holds the truth")
    covering.add_argument("--patients", type=int, default=150)
    covering.add_argument("--cohorts", type=int, default=20)
    covering.add_argument("--gamma", type=float, default=0.5)
    tables.add_parser("real", help="the paper's two pairs").add_argument("visits", type=Path, help="hourly ICU records")
    args = parser.parse_args()
    if args.table == "simulated":
        from benchmarks.dsw.simulated import compare

        table = compare(args.patients, args.seeds)
    elif args.table == "coverage":
        table = coverage(args.patients, args.cohorts, args.gamma)
    else:
        table = real_pairs(args.visits)
    print(markdown([dict(zip(table.columns, row, strict=True)) for row in table.to_numpy()]))


if __name__ == "__main__":
    main()

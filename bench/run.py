"""Runs wick beside its peers, checks that they agree, and prints times and ratios. See README.md."""

import argparse
import importlib
import sys
from pathlib import Path

import harness


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the cases whose names start with one of these")
    parser.add_argument("--check", action="store_true", help="only check that the results agree")
    parser.add_argument("--list", action="store_true", help="only list the cases")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    options = parser.parse_args()

    for file in sorted((Path(__file__).parent / "cases").glob("*.py")):
        importlib.import_module(f"cases.{file.stem}")
    for name in options.names:
        if not any(known.startswith(name) for known in harness.CASES):
            parser.error(f"no case starts with {name!r}; --list shows them")

    failed = False
    for name, make in harness.CASES.items():
        if not name.startswith(tuple(options.names or [""])):
            continue
        try:
            report = "" if options.list else make().run(0 if options.check else options.rounds)
        except harness.Failure as failure:
            report, failed = f"FAILED: {failure}", True
        print(f"{name:<32}{report}".rstrip(), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

"""Runs the benchmarks that are named, or all of them."""

import importlib
import sys

BENCHMARKS = ("check", "files", "scaling", "explain", "fleet")

wanted = sys.argv[1:] or BENCHMARKS
if unknown := set(wanted) - set(BENCHMARKS):
    sys.exit(f"no benchmark is called {unknown.pop()}: there are {', '.join(BENCHMARKS)}")
met = [importlib.import_module(f"scripts.benchmarks.{name}").run() for name in wanted]
sys.exit(not all(met))

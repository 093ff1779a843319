"""Print the benchmark table: `run.py` for all benchmarks, or `run.py audit ledger` for some.

Each bench_NAME.py has `measure_rows(scratch_directory)`, which takes an empty directory and yields Rows.
"""

import compileall
import multiprocessing
import sys
import tempfile
from importlib import import_module
from pathlib import Path


def format_row(row):
    vfr_text, peer_text = (
        f"{float(f'{value:.3g}'):,g} {row.unit}" for value in (row.vfr_value, row.peer_value)
    )
    if not row.peer_name:
        return f"| {row.label} | | {vfr_text} | | |"
    ratio = f"{row.ratio:.2f} times as much" if row.is_upper_limit else f"{row.ratio:.1f} times as fast"
    return f"| {row.label} | {row.peer_name} | {vfr_text} | {peer_text} | {ratio} |"


def run_benchmark(name):
    with tempfile.TemporaryDirectory() as scratch_directory:
        for row in import_module(f"bench_{name}").measure_rows(Path(scratch_directory)):
            print(format_row(row), flush=True)
            if row.misses_target:
                print(f"{row.label}: ratio {row.ratio:.2f} misses the target {row.target:g}", file=sys.stderr)


if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parents[2] / "src", quiet=1)  # as pip did for the peers
    names = sys.argv[1:] or sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
    print("| Work | Against | vfr | Peer | Ratio |\n|---|---|---|---|---|", flush=True)
    for name in names:
        # One process per benchmark, since a command inherits its parent's peak RSS.
        process = multiprocessing.Process(target=run_benchmark, args=(name,))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"bench_{name}.py failed")

"""Checks the `npy` example against NumPy, on generated arrays or on a table of your own."""

import argparse
import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SUMMABLE = ["f2", "f4", "f8", "i4", "u4", "i8", "u8"]
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
# The documented bound on a sum's error, as a share of the running sum of magnitudes.
TOLERANCE = {"float16": 1e-3, "float32": 1e-4, "float64": 1e-12}


@dataclass
class Case:
    arguments: list[str]
    inputs: list[Array]
    expected: Array
    error_bound: Array | None = None
    # The name of the result's type, if that is not the first input's.
    dtype: str | None = None


def scans(values: Array) -> Iterator[Case]:
    options = itertools.product(range(values.ndim), [False, True], [False, True])
    for axis, exclusive, reverse in options:
        step = -1 if reverse else 1
        terms = np.moveaxis(values, axis, 0)[::step]
        if exclusive:
            terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
        wide = np.longdouble if values.dtype.kind == "f" else values.dtype.type
        sums, magnitudes = (
            np.moveaxis(np.cumsum(part, axis=0, dtype=wide)[::step], 0, axis)
            for part in (terms, np.abs(terms))
        )
        tolerance = TOLERANCE.get(values.dtype.name)
        flags = ["--exclusive"] * exclusive + ["--reverse"] * reverse
        bound = None if tolerance is None else tolerance * magnitudes
        yield Case(["scan", "--axis", str(axis), *flags], [values], sums, bound)


def scatter_add(table: Array, index: Array) -> Case:
    rows = table[::-1][index.ravel()]
    wide = np.longdouble if table.dtype.kind == "f" else table.dtype.type
    sums, magnitudes = table.astype(wide), np.abs(table).astype(wide)
    np.add.at(sums, index.ravel(), rows)
    np.add.at(magnitudes, index.ravel(), np.abs(rows))
    tolerance = TOLERANCE.get(table.dtype.name)
    bound = None if tolerance is None else tolerance * magnitudes
    return Case(["scatter", "--add"], [table, index, rows], sums, bound)


def copies(table: Array, index: Array) -> Iterator[Case]:
    rows = table[index.ravel()]
    yield Case(["gather"], [table, index], rows)
    yield Case(["fetch"], [table, index], rows)
    scattered = table.copy()
    scattered[index.ravel()] = rows[::-1]
    yield Case(["scatter"], [table, index, rows[::-1]], scattered)
    yield Case(["concat"], [rows, table, rows[:0]], np.concatenate([rows, table]))
    if table.ndim == 2:
        yield Case(["gather", "--axis", "1"], [table.T, index], rows.T)
        parts = [rows, rows[::-1, :3], rows]
        yield Case(["concat", "--axis", "1"], parts, np.concatenate(parts, axis=1))
    gap = np.zeros(-rows.size % (64 // table.itemsize), table.dtype)
    packed = np.concatenate([rows.ravel(), gap, table.ravel()])
    yield Case(["pack", "--align", "64"], [rows, table], packed)


def orders(values: Array) -> Iterator[Case]:
    ascending = np.argsort(values, kind="stable")
    # Reversing before and after a stable sort keeps ties in their order.
    descending = values.shape[-1] - 1 - np.argsort(values[..., ::-1], kind="stable")[..., ::-1]
    k = min(values.shape[-1], 20)
    for arguments, order in [
        (["sort"], ascending),
        (["sort", "--descending", "--positions"], descending),
        (["topk", "-k", str(k)], descending[..., :k]),
        (["topk", "-k", str(k), "--smallest", "--positions"], ascending[..., :k]),
    ]:
        if "--positions" in arguments:
            yield Case(arguments, [values], order, dtype="int64")
        else:
            yield Case(arguments, [values], np.take_along_axis(values, order, -1))
    if values.ndim == 1:
        _, first, inverse, counts = np.unique(
            values, return_index=True, return_inverse=True, return_counts=True
        )
        yield Case(["unique"], [values], values[first])
        yield Case(["unique", "--inverse"], [values], inverse, dtype="int64")
        yield Case(["unique", "--counts"], [values], counts, dtype="int64")


def selections(values: Array, index: Array) -> Iterator[Case]:
    """`index` holds 50 integers under 100."""
    if values.ndim == 2:
        picks = np.resize(index % values.shape[1], (len(values), 3)).copy(order="F")
        yield Case(["take"], [values, picks], np.take_along_axis(values, picks.astype(int), -1))
        return
    if values.itemsize <= np.dtype(float).itemsize:
        yield Case(["nonzero"], [values], np.flatnonzero(values), dtype="int64")
    counts = np.bincount(index.ravel().astype(int), minlength=103)
    yield Case(["bincount", "--bins", "103"], [index.ravel()], counts, dtype="int64")


def philox_uniform(seed: int, row: int) -> float:
    """The number that a row of a draw gets at step 0, as `fill_uniform` documents it."""
    word = (1 << 32) - 1
    counter, key = [row // 2, 0, 0, 0], [seed & word, seed >> 32]
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        high = [second >> 32 ^ counter[1] ^ key[0], first >> 32 ^ counter[3] ^ key[1]]
        counter = [high[0], second & word, high[1], first & word]
        key = [key[0] + 0x9E3779B9 & word, key[1] + 0xBB67AE85 & word]
    low, high_word = counter[2:] if row % 2 else counter[:2]
    return ((high_word << 32 | low) >> 11) / (1 << 53)


def token(row: Array, uniform: float, options: dict[str, float]) -> int:
    if not np.isfinite(row.max()):
        return -1
    order = np.argsort(-row, kind="stable")[: int(options.get("top-k", len(row)))]
    if (temperature := options.get("temperature", 1)) == 0:
        return int(order[0])
    weights = np.exp((row[order] - row.max()) / temperature)
    ahead = (np.cumsum(weights) - weights) / weights.sum()
    kept = np.zeros_like(row)
    kept[order] = weights * (ahead < options.get("top-p", 2)) * (weights >= options.get("min-p", 0))
    return int(np.searchsorted(np.cumsum(kept), uniform * kept.sum(), side="right"))


def draws(values: Array) -> Iterator[Case]:
    logits, seed = (values / 30).astype(values.dtype, order="K"), 3 << 40 | 5
    logits[..., 1::7] = -np.inf
    if logits.ndim == 2:
        logits[1, 2], logits[2, 0], logits[3] = np.nan, np.inf, -np.inf
    filters: list[dict[str, float]] = [
        {},
        {"temperature": 0},
        {"top-k": 5},
        {"top-p": 0.6},
        {"temperature": 1.7, "top-k": 20, "top-p": 0.9, "min-p": 0.2},
    ]
    for options in filters:
        rows = enumerate(np.atleast_2d(logits).astype(float))
        tokens = [token(row, philox_uniform(seed, number), options) for number, row in rows]
        flags = [f"--{name}={value}" for name, value in options.items()]
        yield Case(["draw", *flags, f"--seed={seed}"], [logits], np.array(tokens), dtype="int64")


def with_special_values(values: Array, rng: np.random.Generator) -> Array:
    if values.dtype.kind == "f":
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        special = [np.iinfo(values.dtype).min, np.iinfo(values.dtype).max, 0]
    result, where = values.copy(order="K"), rng.random(values.shape) < 0.2
    result[where] = rng.choice(np.array(special, values.dtype), where.sum())
    return result


def generated() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    index_types = itertools.cycle(INTEGERS)
    index_shapes = itertools.cycle([(50,), (1, 50), (50, 1)])
    forms = [((100,), "C", "<"), ((100, 37), "C", ">"), ((100, 37), "F", "<")]
    types = dict.fromkeys([*SUMMABLE, *INTEGERS, "b1", np.dtype(np.longdouble).str[1:]])
    for name, (shape, order, byte_order) in itertools.product(types, forms):
        numbers = rng.uniform(0 if name[0] == "u" else -100, 100, shape)
        values = (numbers > 0 if name == "b1" else numbers).astype(byte_order + name)
        table = np.asfortranarray(values) if order == "F" else values
        index = rng.integers(0, 100, next(index_shapes)).astype(byte_order + next(index_types))
        yield from copies(table, index)
        if name in ["f2", "f4"]:
            yield from draws(table)
        if name in SUMMABLE:
            yield from scans(table)
            yield scatter_add(table, index)
            table = with_special_values(table, rng)
            yield from orders(table)
        yield from selections(table, index)


def check(program: list[str], case: Case, folder: Path) -> None:
    paths = [str(folder / f"{number}.npy") for number in range(len(case.inputs))]
    for path, values in zip(paths, case.inputs, strict=True):
        np.save(path, values)
    output = folder / "out.npy"
    command = [*program, *case.arguments, *paths, "-o", str(output)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    found, first = np.load(output), case.inputs[0]
    same_form = found.shape == case.expected.shape and found.dtype.name == (
        case.dtype or first.dtype.name
    )
    if case.error_bound is None:
        same = same_form and np.array_equal(found, case.expected, equal_nan=True)
        # Zeros and NaNs keep their signs.
        same = same and np.array_equal(np.signbit(found), np.signbit(case.expected))
    else:
        same = same_form and bool(np.all(np.abs(found - case.expected) <= case.error_bound))
    if not same:
        raise SystemExit(f"{case.arguments} differs from NumPy on {first.dtype} {first.shape}")


def check_archive_is_refused(program: list[str], folder: Path) -> None:
    np.savez(folder / "arrays.npz", np.zeros(3))
    command = [*program, "scan", str(folder / "arrays.npz"), "-o", str(folder / "out.npy")]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 1 or "unzip it" not in result.stderr:
        raise SystemExit(f"an .npz gave status {result.returncode}: {result.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("npy", help="the built example")
    parser.add_argument("device", choices=["cpu", "cuda", "emulated"])
    parser.add_argument("--data", nargs=2, metavar=("TABLE.npy", "INDEX.npy"))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run one case in N")
    options = parser.parse_args()
    if options.data:
        table, index = map(np.load, options.data)
        cases = [*copies(table, index), *scans(table[index.ravel()]), scatter_add(table, index)]
        cases += orders(table)
    else:
        cases = list(generated())
    cases = cases[:: options.every]
    program = [options.npy, "--device", options.device]
    # Most of a case's time is the start of a process.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as threads:
        folders = [Path(tempfile.mkdtemp(dir=folder)) for _ in cases]
        list(threads.map(partial(check, program), cases, folders))
        check_archive_is_refused(program, Path(folder))
    print(f"{options.device}: {len(cases)} passed, 0 failed")


if __name__ == "__main__":
    main()

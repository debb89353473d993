"""Checks the `npy` example against NumPy, on generated arrays or on a table of your own."""

import argparse
import itertools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
TYPES = ["f2", "f4", "f8", *INTEGERS, "b1"]
# The documented bound on a sum's error, as a share of the running sum of magnitudes.
TOLERANCE = {"float16": 1e-3, "float32": 1e-4, "float64": 1e-12}


@dataclass
class Case:
    # Each "{}" stands for the next input. The rest of those follow.
    arguments: list[str]
    inputs: list[Array]
    # The result, or words of the message if the command must fail.
    expected: Array | str
    error_bound: Array | None = None
    # The name of the result's type, if that is not the first input's.
    dtype: str | None = None


def exact(values: Array) -> Array:
    return values.astype(np.longdouble)


def float_type(*inputs: Array) -> str:
    """Floats keep their type, and all else is computed in float64."""
    common = np.result_type(*inputs)
    return common.name if common.kind == "f" else "float64"


def near(arguments: list[str], inputs: list[Array], expected: Array, scale: Array) -> Case:
    """A case whose result is a float, with errors in proportion to `scale`."""
    name = float_type(*inputs)
    # An exponential that is about to be subnormal may be zero.
    bound = TOLERANCE[name] * scale + 2 * np.finfo(name).smallest_normal
    return Case(arguments, inputs, np.asarray(expected), np.asarray(bound), name)


def precisely(arguments: list[str], inputs: list[Array], expected: Array) -> Case:
    return Case(arguments, inputs, np.asarray(expected), dtype=expected.dtype.name)


def running(
    step: np.ufunc, terms: Array, axis: int, reverse: bool, first: Array | None = None
) -> Array:
    """An exclusive scan begins with `first`."""
    lines = np.moveaxis(np.atleast_1d(terms), axis, 0)[:: -1 if reverse else 1]
    if first is not None:
        lines = np.concatenate([np.full_like(lines[:1], first), lines[:-1]])
    return np.moveaxis(step.accumulate(lines)[:: -1 if reverse else 1], 0, axis)


def scans(values: Array, axis: int, exclusive: bool, reverse: bool) -> Iterator[Case]:
    flags = ["scan", "--axis", str(axis)] + ["--exclusive"] * exclusive + ["--reverse"] * reverse

    def scan(step: np.ufunc, terms: Array, first: Any) -> Array:
        return running(step, terms, axis, reverse, first if exclusive else None)

    if values.dtype.kind == "f":
        sums, sizes = scan(np.add, exact(values), 0), scan(np.add, abs(exact(values)), 0)
        yield near(flags, [values], sums, sizes)
        factors = np.asarray(1 + np.sin(values) / max([20, *values.shape]), values.dtype)
        products = scan(np.multiply, exact(factors), 1)
        yield near([*flags, "--op=prod"], [factors], products, abs(products))
        least, most = -np.inf, np.inf
    else:
        sums = scan(np.add, values, 0)
        yield precisely(
            flags, [values], sums.astype(values.dtype) if values.itemsize == 4 else sums
        )
        yield precisely([*flags, "--op=sum"], [values], sums)
        yield precisely([*flags, "--op=prod"], [values], scan(np.multiply, values, 1))
        is_bool = values.dtype.kind == "b"
        least, most = (
            (0, 1) if is_bool else (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
        )
    yield precisely([*flags, "--op=min"], [values], scan(np.minimum, values, most))
    yield precisely([*flags, "--op=max"], [values], scan(np.maximum, values, least))


def recurrence(a: Array, b: Array, axis: int, reverse: bool) -> Case:
    def states(factors: Array, terms: Array) -> Array:
        both = np.broadcast_arrays(factors, terms)
        factors, result = (np.moveaxis(np.atleast_1d(it), axis, 0).copy() for it in both)
        order = list(range(len(result)))[:: -1 if reverse else 1]
        for before, at in itertools.pairwise(order):
            result[at] += factors[at] * result[before]
        return np.moveaxis(result, 0, axis).reshape(both[0].shape)

    arguments = ["recur", "--axis", str(axis)] + ["--reverse"] * reverse
    return near(arguments, [a, b], states(exact(a), exact(b)), states(abs(exact(a)), abs(exact(b))))


def reductions(values: Array, axis: int) -> Iterator[Case]:
    def flags(name: str) -> list[str]:
        return ["reduce", "--op", name, "--axis", str(axis)]

    lines = np.atleast_1d(values)
    wide, count = exact(lines), lines.shape[axis]
    sizes = abs(wide).sum(axis)
    if values.dtype.kind == "f":
        yield near(flags("sum"), [values], wide.sum(axis), sizes)
    else:
        yield precisely(flags("sum"), [values], lines.sum(axis))
    mean = wide.sum(axis, keepdims=True) / count
    yield near(flags("mean"), [values], mean.squeeze(axis), sizes / count)
    variance = ((wide - mean) ** 2).sum(axis) / count
    yield near(flags("var"), [values], variance, variance)
    extremes: dict[str, Callable[..., Array]] = {"min": np.min, "max": np.max}
    for name, extreme in extremes.items():
        if count > 0:
            yield precisely(flags(name), [values], extreme(lines, axis))
        elif sizes.size > 0:
            yield Case(flags(name), [values], "an empty line")

    total = np.log(np.exp(wide).sum(axis, keepdims=True))
    yield near(flags("logsumexp"), [values], total.squeeze(axis), 1 + abs(total.squeeze(axis)))
    logs, softmax = (wide - total).reshape(values.shape), ["softmax", "--axis", str(axis)]
    yield near(softmax, [values], np.exp(logs), np.exp(logs))
    yield near([*softmax, "--log"], [values], logs, 1 + abs(logs))


def cast(values: Array, name: str) -> Iterator[Case]:
    to = np.dtype(name)
    arguments = ["cast", "--to", to.name]
    if to.kind in "iu":
        least, most, whole = np.iinfo(to).min, np.iinfo(to).max, np.trunc(exact(values))
        if not np.all((whole >= least) & (whole <= most)):
            yield Case(arguments, [values], f"{to.name} cannot hold")
            saturated = np.clip(np.nan_to_num(whole), least, most).astype(to)
            yield precisely([*arguments, "--saturate"], [values], saturated)
            return
    yield precisely(arguments, [values], values.astype(to))


def as_list(index: Array) -> Array:
    """One row or one column counts as 1-D."""
    return (index.ravel() if index.ndim == 2 and min(index.shape) <= 1 else index).astype(int)


def scatter_add(table: Array, index: Array) -> Case:
    rows = table[::-1][as_list(index)]
    sums = exact(table) if table.dtype.kind == "f" else table.copy()
    np.add.at(sums, as_list(index), rows)
    if table.dtype.kind != "f":
        return Case(["scatter", "--add"], [table, index, rows], sums)
    sizes = abs(exact(table))
    np.add.at(sizes, as_list(index), abs(rows))
    return Case(
        ["scatter", "--add"], [table, index, rows], sums, TOLERANCE[table.dtype.name] * sizes
    )


def copies(table: Array, index: Array) -> Iterator[Case]:
    rows = table[as_list(index)]
    yield Case(["gather"], [table, index], rows)
    yield Case(["fetch"], [table, index], rows)
    scattered, new_rows = table.copy(), table[::-1][as_list(index)[::-1] if index.ndim else 0]
    scattered[as_list(index)] = new_rows
    yield Case(["scatter"], [table, index, new_rows], scattered)
    gap = np.zeros(-rows.size % (64 // table.itemsize), table.dtype)
    packed = np.concatenate([rows.ravel(), gap, table.ravel()])
    yield Case(["pack", "--align", "64"], [rows, table], packed)


def picks(values: Array, axis: int, index: Array) -> Iterator[Case]:
    flag, count = ["--axis", str(axis)], values.shape[axis]
    index = (index % count).astype(index.dtype) if count > 0 else index.ravel()[:0]
    yield Case(["gather", *flag], [values, index], np.take(values, as_list(index), axis))
    parts = [values, np.take(values, index.ravel()[:3].astype(int), axis), values]
    yield Case(["concat", *flag], parts, np.concatenate(parts, axis))
    shape = list(values.shape)
    shape[axis] = min(count, 3)
    chosen = np.asfortranarray(np.resize(index, shape))
    other = tuple(slice(None if it == axis % values.ndim else 1) for it in range(values.ndim))
    for lines, places in [(values, chosen), (values[other], chosen), (values, chosen[other])]:
        taken = np.take_along_axis(lines, places.astype(int), axis)
        yield Case(["take", *flag], [lines, places], taken)


def stable_orders(values: Array, axis: int) -> tuple[Array, Array]:
    """The positions in ascending order, and in descending order."""
    # Reversing before and after a stable sort keeps ties in their order.
    from_end = np.flip(np.argsort(np.flip(values, axis), axis, kind="stable"), axis)
    return np.argsort(values, axis, kind="stable"), values.shape[axis] - 1 - from_end


def offsets(count: int) -> Array:
    """Some bags are empty."""
    return np.array([int(count * share) for share in (0, 0, 0.01, 0.3, 0.3, 0.4, 1, 1)])


def bag_by_bag(
    cases_of: Callable[[Array], Iterator[Case]], values: Array, axis: int, cuts: Array
) -> Iterator[Case]:
    """Joins the cases that each bag gives alone. An empty bag reduces to zero."""
    parts = np.split(values, cuts[1:-1], axis)
    for cases in zip(*(cases_of(it) for it in parts if it.shape[axis] > 0), strict=True):
        first, is_reduced = cases[0], cases[0].arguments[0] == "reduce"

        def joined(results: list[Any], is_reduced: bool = is_reduced) -> Array:
            if not is_reduced:
                return np.concatenate(results, axis)
            rest, zero = iter(results), np.zeros_like(results[0])
            return np.stack([next(rest) if it.shape[axis] else zero for it in parts], axis)

        terms = np.concatenate([it.inputs[0] for it in cases], axis)
        bound = None if first.error_bound is None else joined([it.error_bound for it in cases])
        expected = joined([it.expected for it in cases])
        yield Case([*first.arguments, "--bags"], [cuts, terms], expected, bound, first.dtype)


def pools(table: Array, index: Array) -> Iterator[Case]:
    cuts = offsets(index.size).astype(index.dtype)
    rows = table[index.astype(int)]
    for case in bag_by_bag(partial(reductions, axis=0), rows, 0, cuts):
        if (name := case.arguments[2]) in ["sum", "mean", "max"]:
            yield replace(case, arguments=["pool", "--op", name], inputs=[table, index, cuts])


def packed_pools(bits: int, width: int) -> Iterator[Case]:
    """The table has random codes, and then each row's scale and bias, as PyTorch lays them out."""
    rng, arguments = np.random.default_rng(bits + width), ["pool", "--packed", str(bits)]
    codes, index = rng.integers(2**bits, size=(9, width), dtype="u1"), rng.integers(9, size=30)
    tail = rng.normal(size=(9, 2)).astype("f4" if bits == 8 else "f2")
    stored = codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4
    table = np.hstack([stored, tail.view("u1")])
    values = (exact(codes) * tail[:, :1] + tail[:, 1:]).astype("f4")
    for case in pools(values, index):
        inputs = [table, *case.inputs[1:]]
        yield replace(
            case, arguments=[*arguments, *case.arguments[1:]], inputs=inputs, dtype="float32"
        )
    yield Case(arguments, [table[:, :3], index, offsets(30)], "bytes of scale and bias")
    yield Case(arguments, [values, index, offsets(30)], "holds uint8")


def bag_orders(values: Array, index_type: np.dtype[Any]) -> Iterator[Case]:
    """`values` is 1-D."""
    cuts = offsets(len(values))
    bags = [
        begin + np.array(stable_orders(values[begin:end], 0))
        for begin, end in itertools.pairwise(cuts)
    ]
    ascending, descending = np.concatenate(bags, axis=1)
    inputs = [cuts.astype(index_type), values]
    yield precisely(["sort", "--bags"], inputs, values[ascending])
    yield precisely(["sort", "--descending", "--positions", "--bags"], inputs, descending)


def orders(values: Array, axis: int) -> Iterator[Case]:
    ascending, descending = stable_orders(values, axis)
    first = np.arange(k := min(values.shape[axis], 20))
    for arguments, order in [
        (["sort"], ascending),
        (["sort", "--descending", "--positions"], descending),
        (["topk", "-k", str(k)], descending.take(first, axis)),
        (["topk", "-k", str(k), "--smallest", "--positions"], ascending.take(first, axis)),
    ]:
        expected = order if "--positions" in arguments else np.take_along_axis(values, order, axis)
        yield precisely([*arguments, "--axis", str(axis)], [values], expected)


def counts(values: Array) -> Iterator[Case]:
    _, first, inverse, totals = np.unique(
        values.ravel(), return_index=True, return_inverse=True, return_counts=True
    )
    yield Case(["unique"], [values], values.ravel()[first])
    yield precisely(["unique", "--inverse"], [values], inverse.reshape(values.shape))
    yield precisely(["unique", "--counts"], [values], totals)
    yield precisely(["nonzero"], [values], np.flatnonzero(values))
    if values.ndim == 1 and values.dtype.kind != "f":
        keys = (values.astype(int) % 101).astype(values.dtype)
        yield precisely(
            ["bincount", "--bins", "103"], [keys], np.bincount(keys.astype(int), None, 103)
        )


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
    logits, seed = values, 3 << 40 | 5
    if values.dtype.kind == "f":
        # An f32 could not tell these doubles apart.
        offset = 1e10 if values.itemsize == 8 else 0
        logits = (values / 30 + offset).astype(values.dtype, order="K")
        logits[..., 1::7] = -np.inf
        if logits.ndim == 2 and logits.size > 0:
            logits[1, 2], logits[2, 0], logits[3] = np.nan, np.inf, -np.inf
    filters: list[dict[str, float]] = [
        {},
        {"temperature": 0},
        {"top-k": 5},
        {"top-p": 0.6},
        {"temperature": 1.7, "top-k": 20, "top-p": 0.9, "min-p": 0.2},
    ]
    for options in filters:
        rows = enumerate(logits.reshape(-1, logits.shape[-1]).astype(float))
        tokens = [token(row, philox_uniform(seed, number), options) for number, row in rows]
        flags = [f"--{name}={value}" for name, value in options.items()]
        expected = np.array(tokens, np.int64).reshape(logits.shape[:-1] or 1)
        yield precisely(["draw", *flags, f"--seed={seed}"], [logits], expected)
    if logits.shape[-1] > 0:
        yield from served(logits, seed)


def served(logits: Array, seed: int) -> Iterator[Case]:
    """Masks, penalties and log-probabilities."""
    rng, lines, cols = np.random.default_rng(1), logits.shape[:-1], logits.shape[-1]
    rows, shape = logits.reshape(-1, cols), lines or (1,)
    prompt, history = (rng.integers(-1, cols, (*lines, length)) for length in (3, 40))
    mask = rng.integers(0, 1 << 32, (*lines, -(-cols // 32)), np.uint32).view(np.int32)
    seen, counts = (
        (it.reshape(-1, it.shape[-1], 1) == np.arange(cols)).sum(1) for it in (prompt, history)
    )
    kept = np.unpackbits(mask.view(np.uint8), axis=-1, count=cols, bitorder="little").reshape(
        rows.shape
    )
    edited = rows.astype(np.float32)
    edited = np.where(seen + counts > 0, np.where(edited > 0, edited / 1.25, edited * 1.25), edited)
    edited = edited - (0.25 * counts).astype(np.float32) - (0.5 * (counts > 0)).astype(np.float32)
    edited = np.where(kept, edited, -np.inf).astype(float)
    tokens = [token(row, philox_uniform(seed, at), {"top-k": 9}) for at, row in enumerate(edited)]
    flags = [
        "draw",
        "--repetition=1.25",
        "--frequency=0.25",
        "--presence=0.5",
        "--top-k=9",
        f"--seed={seed}",
    ]
    flags += ["--prompt", "{}", "--history", "{}", "--mask", "{}"]
    yield precisely(
        flags, [prompt, history, mask, logits], np.array(tokens, np.int64).reshape(shape)
    )

    given, wide = rng.integers(0, cols, (len(rows), 1)), rows.astype(float)
    shifted = wide - wide.max(1, keepdims=True)
    own, is_valid = np.take_along_axis(shifted, given, 1), np.isfinite(wide.max(1))
    values = np.where(is_valid, own[:, 0] - np.log(np.exp(shifted).sum(1)), np.nan).reshape(shape)
    inputs, ranks = [logits, given.reshape(lines)], (shifted >= own).sum(1) * is_valid
    yield Case(["logprob"], inputs, values, np.array(1e-4), "float32")
    yield precisely(["logprob", "--rank"], inputs, ranks.reshape(shape))


def with_special_values(values: Array, rng: np.random.Generator) -> Array:
    if values.dtype.kind == "b":
        return values
    if values.dtype.kind == "f":
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        special = [np.iinfo(values.dtype).min, np.iinfo(values.dtype).max, 0]
    result, where = values.copy(order="K"), np.asarray(rng.random(values.shape) < 0.2)
    result[where] = rng.choice(np.array(special, values.dtype), where.sum())
    return result


def generated() -> Iterator[Case]:
    """Each type meets each form of array. Axes, options and the types of indices take turns."""
    rng = np.random.default_rng(0)
    index_types = itertools.cycle(INTEGERS)
    index_shapes = itertools.cycle([(50,), (1, 50), (50, 1), (5, 10), (2, 1, 3), (), (7,)])
    forms: list[tuple[tuple[int, ...], str, str]] = [
        ((100,), "C", "<"),
        ((100, 37), "C", ">"),
        ((100, 37), "F", "<"),
        ((6, 21, 5), "C", "<"),
        ((4, 3, 9, 7), "F", ">"),
        ((), "C", "<"),
        ((3, 0, 4), "C", "<"),
    ]
    types = dict.fromkeys([*TYPES, np.dtype(np.longdouble).str[1:]])
    for name, (shape, order, byte_order) in itertools.product(types, forms):
        numbers = np.asarray(rng.uniform(0 if name[0] == "u" else -100, 100, shape))
        values = np.asarray(numbers > 0 if name == "b1" else numbers).astype(byte_order + name)
        values = values.copy(order="F" if order == "F" else "C")
        index = rng.integers(0, 100, next(index_shapes)).astype(byte_order + next(index_types))
        axis = int(rng.integers(-max(values.ndim, 1), max(values.ndim, 1)))
        if values.ndim > 0:
            rows = np.asarray(index % len(values), index.dtype)
            yield from copies(values, rows)
            yield from picks(values, axis, index)
        if name not in TYPES:
            continue
        exclusive, reverse = (bool(it) for it in rng.integers(0, 2, 2))
        yield from scans(values, axis, exclusive, reverse)
        yield from reductions(values, axis)
        # The factors are broadcast along the first axis.
        factors = rng.uniform(-1, 1, shape[1:]).astype(rng.choice([*TYPES[:3], "i1"]))
        yield recurrence(factors, values, axis, reverse)
        special = with_special_values(values, rng)
        yield from cast(values, rng.choice(TYPES))
        yield from cast(special, rng.choice(TYPES))
        yield from counts(special)
        if values.ndim > 0:
            yield scatter_add(values, rows)
            yield from orders(special, axis)
            if values.size > 0:
                cuts = offsets(values.shape[axis]).astype(index.dtype)
                scanned = partial(scans, axis=axis, exclusive=exclusive, reverse=reverse)
                yield from bag_by_bag(scanned, values, axis, cuts)
                yield from bag_by_bag(partial(reductions, axis=axis), values, axis, cuts)
                yield from pools(values, rows.ravel())
            if values.ndim == 1:
                yield from bag_orders(special, index.dtype)
            if name in ["f2", "f4", "f8", "i1"]:
                yield from draws(values)
    for bits, width in itertools.product([8, 4], [2, 50, 128]):
        yield from packed_pools(bits, width)


def save(folder: Path, name: str, values: Array, turn: int) -> str:
    """Two files in five are archives."""
    if turn % 5 < 3:
        np.save(folder / f"{name}.npy", values)
        return str(folder / f"{name}.npy")
    (np.savez if turn % 5 == 3 else np.savez_compressed)(folder / f"{name}.npz", values)
    return str(folder / f"{name}.npz")


def agrees(found: Array, expected: Array, error_bound: Array | None) -> bool:
    is_equal = (found == expected) | (np.isnan(found) & np.isnan(expected))
    if error_bound is not None:
        with np.errstate(invalid="ignore"):
            return bool(np.all(is_equal | (np.abs(found - expected) <= error_bound)))
    return bool(np.all(is_equal))


def check(program: list[str], case: Case, folder: Path, turn: int) -> None:
    paths = [save(folder, str(at), values, turn + at) for at, values in enumerate(case.inputs)]
    output, first = folder / "out.npy", case.inputs[0]
    arguments = [paths.pop(0) if it == "{}" else it for it in case.arguments]
    command = [*program, *arguments, *paths, "-o", str(output)]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if isinstance(case.expected, str):
        same = result.returncode == 1 and case.expected in result.stderr and not output.exists()
    elif same := result.returncode == 0:
        found = np.load(output)
        same = found.shape == case.expected.shape
        same = same and found.dtype.name == (case.dtype or first.dtype.name)
        same = same and agrees(found, case.expected, case.error_bound)
        # Zeros and NaNs that are only moved keep their signs.
        if case.error_bound is None and case.arguments[0] != "cast":
            same = same and np.array_equal(np.signbit(found), np.signbit(case.expected))
    if not same:
        described = f"{case.arguments} differs from NumPy on {first.dtype} {first.shape}"
        raise SystemExit(f"{described}\n{result.stderr}")


def check_several_arrays_are_refused(program: list[str], folder: Path) -> None:
    np.savez(folder / "arrays.npz", np.zeros(3), np.ones(3))
    command = [*program, "scan", str(folder / "arrays.npz"), "-o", str(folder / "out.npy")]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 1 or "holds 2 arrays" not in result.stderr:
        raise SystemExit(f"an .npz of two arrays gave status {result.returncode}: {result.stderr}")


def own(table: Array, index: Array) -> Iterator[Case]:
    yield from copies(table, index)
    yield scatter_add(table, index)
    yield from counts(table)
    for axis in range(table.ndim):
        yield from scans(table[index.ravel()], axis, exclusive=False, reverse=False)
        yield from orders(table, axis)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("npy", help="the built example")
    parser.add_argument("device", choices=["cpu", "cuda", "emulated"])
    parser.add_argument("--data", nargs=2, metavar=("TABLE.npy", "INDEX.npy"))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run one case in N")
    options = parser.parse_args()
    # Empty lines and casts out of range are among the cases.
    with np.errstate(all="ignore"):
        cases = list(own(*map(np.load, options.data)) if options.data else generated())
    cases = cases[:: options.every]
    program = [options.npy, "--device", options.device]
    # Most of a case's time is the start of a process.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as threads:
        folders = [Path(tempfile.mkdtemp(dir=folder)) for _ in cases]
        list(threads.map(partial(check, program), cases, folders, itertools.count()))
        check_several_arrays_are_refused(program, Path(folder))
    print(f"{options.device}: {len(cases)} passed, 0 failed")


if __name__ == "__main__":
    main()

"""The twins of the random calls: each workload as an eager PyTorch call that allocates its result."""

from collections.abc import Callable
from functools import partial

import data
import eager_host
import eager_quantised
import torch
from data import DEVICE, Fields, expert_ids, indices, tensor
from eager_draws import drawn, serving, speculating
from timing import Call
from torch import Tensor
from torch.nn.functional import embedding_bag, pad


def prepare(work: Fields) -> Call:
    """`operation` is the name of the workload's type in Rust."""
    match work["operation"]:
        case "CopyMatrix":
            return partial(tensor(work["src"]).clone, memory_format=torch.contiguous_format)
        case "Gather":
            return partial(tensor(work["table"]).index_select, 0, indices(work["picks"]))
        case "GatherOr":
            table, picks = tensor(work["table"]), indices(work["picks"])
            last = len(table) - 1
            return lambda: table.index_select(0, picks.clamp(max=last)).masked_fill_(
                picks[:, None] > last, -1
            )
        case "GatherScaled":
            table, picks = tensor(work["table"]), indices(work["picks"])
            return lambda: table.index_select(0, picks).mul_(work["scale"]).bfloat16()
        case "GatherCols":
            return partial(tensor(work["table"]).index_select, 1, indices(work["picks"]))
        case "TakeAlong":
            src = tensor(work["src"])
            columns = torch.randint(src.shape[1], (len(src), work["taken"]), device=DEVICE)
            return partial(src.gather, 1, columns)
        case "ScatterAlong":
            dst = tensor(work["dst"])
            columns = torch.randint(dst.shape[1], (len(dst), work["written"]), device=DEVICE)
            return partial(dst.scatter_, 1, columns, tensor(work["dst"], columns.shape))
        case "Scatter":
            src = tensor(work["src"])
            return partial(_table(work, src).index_copy_, 0, indices(work["picks"]), src)
        case "ScatterCols":
            src = tensor(work["src"])
            table = src.new_zeros((len(src), work["picks"]["limit"]))
            return partial(table.index_copy_, 1, indices(work["picks"]), src)
        case "HalfUpdate":
            src = tensor(work["src"])
            return partial(_add_stochastically, _table(work, src), indices(work["picks"]), src)
        case "ScatterAdd":
            src = tensor(work["src"])
            return partial(_table(work, src).index_add_, 0, indices(work["picks"]), src)
        case "ScatterMax":
            src, picks = tensor(work["src"]), indices(work["picks"])[:, None]
            table, spread = _table(work, src), picks.expand_as(src)
            return lambda: table.zero_().scatter_reduce_(0, spread, src, "amax")
        case "CopyRows":
            src = tensor(work["src"])
            to, origins = torch.randint(len(src), (2, len(src)), device=DEVICE)
            table = src if work["is_within"] else src.contiguous().clone()
            return lambda: table.index_copy_(0, to, src.index_select(0, origins))
        case "SumByKey":
            src, picks = tensor(work["src"]), indices(work["picks"])[None]
            shape = (work["picks"]["limit"], src.shape[1])
            return lambda: torch.sparse_coo_tensor(picks, src, shape).coalesce()
        case "Concat":
            return partial(torch.cat, data.parts(work["parts"]), int(work["is_side_by_side"]))
        case "Pack":
            return partial(torch.cat, [part.flatten() for part in data.parts(work["parts"])])
        case "PackScaled":
            flat = [part.flatten() for part in data.parts(work["parts"])]
            return lambda: torch.cat(flat).mul_(work["scale"]).bfloat16()
        case "Split":
            parts, dim = data.parts(work["parts"]), int(work["is_side_by_side"])
            sizes = [part.shape[dim] for part in parts]
            return partial(torch.split_with_sizes_copy, torch.cat(parts, dim), sizes, dim)
        case "Unpack" | "UnpackScaled":
            return _unpack(data.parts(work["parts"]), work.get("scale"))
        case "Nonzero":
            return partial(tensor(work["mask"]).flatten().nonzero)
        case "Scan":
            src = tensor(work["src"])
            return partial(src.cumsum, 0 if work["is_down"] else 1, dtype=src.dtype)
        case "Running":
            return partial(running(work), tensor(work["src"]))
        case "Recurrence":
            a, b = tensor(work["a"]), tensor(work["b"])
            return partial(recurrence_by_doubling, a, b, 0 if work["is_down"] else 1)
        case "OwnMap":
            return partial(swiglu, tensor(work["src"]), tensor(work["src"]))
        case "OwnNorm":
            src = tensor(work["src"])
            return partial(rms_norm, src, tensor(work["src"], (src.shape[1],)))
        case "OwnScan":
            a, b = torch.rand((2, *work["shape"]), device=DEVICE)
            return partial(recurrence_by_doubling, a, b, 1)
        case "OwnFilter":
            return partial(small_values, tensor(work["src"]))
        case "Reduce" if work["statistic"] == "var":
            return partial(
                torch.var_mean, tensor(work["src"]), 0 if work["is_down"] else 1, correction=0
            )
        case "Reduce" | "Softmax":
            return partial(reduction(work), tensor(work["src"]))
        case "OverBags":
            return partial(over_bags(work["work"], *bags_of_rows(work)), tensor(work["src"]))
        case "Search":
            rows = tensor(work["items"]).sort().values
            return partial(
                torch.searchsorted, rows, tensor(work["items"], (len(rows), work["queries"]))
            )
        case "Sort":
            return partial(tensor(work["keys"]).sort, stable=True, descending=work["is_descending"])
        case "SortBags":
            keys = tensor(work["keys"])[0]
            return sort_bags(work, keys, bag_lengths(work, len(keys)))
        case "TopK":
            return partial(tensor(work["keys"]).topk, work["k"])
        case "Argmax":
            return partial(tensor(work["keys"]).argmax, 1)
        case "Cast":
            return _cast(tensor(work["src"]), data.ELEMENTS[work["to"]])
        case "Scaled":
            return _cast(tensor(work["src"]), torch.bfloat16)
        case "Fill":
            return partial(torch.empty(work["len"], device=DEVICE).fill_, 1)
        case "Quantise":
            return partial(eager_quantised.ENCODERS[work["stored"]], tensor(work["src"]))
        case "Dequantise":
            return eager_quantised.reading(work)
        case "Sample":
            return partial(tensor(work["weights"]).add_(1e-9).multinomial, 1)
        case "Draw":
            return partial(
                drawn, tensor(work["logits"]), work["temperature"], work["top_k"], work["top_p"]
            )
        case "Serve" | "Verify":
            step, operands = serving(work) if "draw" in work else speculating(work)
            return partial(step, *operands)
        case "LogProb":
            logits = tensor(work["logits"])
            tokens = torch.randint(logits.shape[1], (len(logits), 1), device=DEVICE)
            return lambda: logits.log_softmax(1, dtype=torch.float32).gather(1, tokens)
        case "FillUniform":
            return partial(tensor(work["dst"]).uniform_)
        case "Snapshot":
            values = torch.arange(work["len"], device=DEVICE)
            return lambda: (values.clone(), torch.stack(values.aminmax()).tolist())
        case "Arange":
            return partial(torch.arange, work["len"], device=DEVICE)
        case "Unique":
            return partial(indices(work["keys"]).unique, return_inverse=True, return_counts=True)
        case "Bincount":
            return partial(indices(work["keys"]).bincount, minlength=work["keys"]["limit"])
        case "GroupBy":
            keys, groups = indices(work["keys"]), work["keys"]["limit"]
            return lambda: (keys.argsort(stable=True), keys.bincount(minlength=groups))
        case "Dispatch":
            return _dispatch(work["layer"])
        case "DispatchBlocks":
            return _dispatch_blocks(work["layer"], work["block"])
        case "Combine":
            return _combine(work["layer"])
        case "PooledGather":
            picks = indices(work["picks"])
            starts, _ = _bags(len(picks), work["bag"])
            return partial(embedding_bag, picks, tensor(work["table"]), starts, mode="sum")
        case "PooledMax":
            return _pool_max(work)
        case "PoolGradient":
            return _pool_gradient(work)
        case "BagIds":
            return partial(torch.repeat_interleave, _bags(work["len"], work["bag"])[1])
        case "GatherBags":
            return _gather_bags(tensor(work["src"]), work["bag"])
        case "PadBags":
            return _pad_bags(tensor(work["src"]), work["bag"], work["is_undone"])
        case "MakeBags" if work["has_offsets"]:
            offsets = torch.arange(work["count"] + 1, device=DEVICE) * work["bag"]
            return lambda: (offsets.clone(), (offsets[1:] >= offsets[:-1]).all())
        case "MakeBags":
            lengths = torch.full((work["count"],), work["bag"], device=DEVICE)
            return lambda: pad(lengths.cumsum(0), (1, 0))
    return eager_host.prepare(work)


def _cast(src: Tensor, dtype: torch.dtype) -> Call:
    """The result is row-major, like cumat's."""
    return partial(src.to, dtype, memory_format=torch.contiguous_format)


def _table(work: Fields, rows: Tensor) -> Tensor:
    return rows.new_zeros((work["picks"]["limit"], rows.shape[1]))


def _bags(length: int, size: int) -> tuple[Tensor, Tensor]:
    """The starts and lengths of bags of `size`, and of a last one of what is left."""
    starts = torch.arange(0, length, size, device=DEVICE)
    return starts, (length - starts).clamp(max=size)


def _add_stochastically(table: Tensor, picks: Tensor, src: Tensor) -> Tensor:
    bits = table.float().index_add_(0, picks, src.float()).view(torch.int32)
    bits.add_(torch.randint_like(bits, 1 << 16)).bitwise_and_(-1 << 16)
    return table.copy_(bits.view(torch.float32))


def _unpack(parts: list[Tensor], scale: float | None) -> Call:
    flat, sizes = torch.cat([it.flatten() for it in parts]), [it.numel() for it in parts]
    if scale is None:
        return partial(torch.split_with_sizes_copy, flat, sizes)
    halves = flat.bfloat16()
    return lambda: halves.float().mul_(scale).split(sizes)


def _pool_gradient(work: Fields) -> Call:
    of_bags, picks = tensor(work["gradient"]), indices(work["picks"])
    table, (_, lengths) = _table(work, of_bags), _bags(len(picks), work["bag"])
    spread = partial(of_bags.repeat_interleave, lengths, 0, output_size=len(picks))
    return lambda: table.index_add_(0, picks, spread())


def _pool_max(work: Fields) -> Call:
    table, picks = tensor(work["table"]), indices(work["picks"])
    starts, _ = _bags(len(picks), work["bag"])
    if not work["is_backward"]:
        return partial(embedding_bag, picks, table, starts, mode="max")
    # PyTorch has this gradient only for wider floats.
    maxima = embedding_bag(picks, table.requires_grad_().float(), starts, mode="max").to(
        table.dtype
    )
    return partial(torch.autograd.grad, maxima, table, maxima.detach(), retain_graph=True)


def _gather_bags(src: Tensor, size: int) -> Call:
    starts, lengths = _bags(len(src), size)
    picks = torch.randint(len(starts), starts.shape, device=DEVICE)

    def call() -> Tensor:
        picked = lengths[picks]
        shifts = (starts[picks] - picked.cumsum(0) + picked).repeat_interleave(picked)
        return src[shifts + torch.arange(len(shifts), device=DEVICE)]

    return call


def _pad_bags(src: Tensor, size: int, is_undone: bool) -> Call:
    starts, lengths = _bags(len(src), size)
    offsets = [torch.cat([starts, starts[-1:] + lengths[-1]])]
    padded = partial(torch.ops.aten._jagged_to_padded_dense_forward, src, offsets, [size])
    if not is_undone:
        return padded
    if not src.is_floating_point():
        # PyTorch's own operator takes no bytes.
        return partial(padded().__getitem__, torch.arange(size, device=DEVICE) < lengths[:, None])
    return partial(torch.ops.aten._padded_dense_to_jagged_forward, padded(), offsets)


def _dispatch(layer: Fields) -> Call:
    tokens, ids, choices = tensor(layer["tokens"]), expert_ids(layer).flatten(), layer["choices"]
    places = torch.arange(len(ids), device=DEVICE)
    bounds = torch.arange(layer["experts"] + 1, device=DEVICE)

    def call() -> object:
        in_order, order = ids.sort(stable=True)
        inverse = torch.empty_like(order).scatter_(0, order, places)
        return (
            tokens.index_select(0, order // choices),
            inverse,
            torch.searchsorted(in_order, bounds),
        )

    return call


def _dispatch_blocks(layer: Fields, block: int) -> Call:
    tokens, ids, experts = tensor(layer["tokens"]), expert_ids(layer).flatten(), layer["experts"]
    ranks, bounds = (torch.arange(end, device=DEVICE) for end in (len(ids), experts + 1))
    firsts = torch.arange(0, len(ids) + min(experts, len(ids)) * (block - 1), block, device=DEVICE)

    def call() -> object:
        in_order, order = ids.sort(stable=True)
        starts = torch.searchsorted(in_order, bounds)
        padded = pad(((starts.diff() + block - 1) // block * block).cumsum(0), (1, 0))
        inverse = torch.empty_like(order).scatter_(0, order, ranks + (padded - starts)[in_order])
        rows = tokens.new_zeros((len(firsts) * block, tokens.shape[1]))
        rows[inverse.view(len(tokens), -1)] = tokens[:, None]
        return rows, inverse, torch.searchsorted(padded[1:], firsts, right=True)

    return call


def _combine(layer: Fields) -> Call:
    ids = expert_ids(layer)
    inverse = ids.flatten().argsort(stable=True).argsort().view(ids.shape)
    rows = tensor(layer["tokens"], (ids.numel(), layer["tokens"]["shape"][1]))
    weights = torch.rand(ids.shape, dtype=rows.dtype, device=DEVICE)
    return partial(embedding_bag, inverse, rows, mode="sum", per_sample_weights=weights)


def bag_lengths(work: Fields, items: int) -> Tensor:
    """Those of a `SortBags` or an `OverBags`."""
    bags = work["bags"]
    numbers = torch.arange(bags, device=DEVICE)
    lengths: dict[str, Callable[[], Tensor]] = {
        "skewed": lambda: data.skewed_lengths(items, bags),
        "even": lambda: items // bags + (numbers < items % bags),
        "one": lambda: items * (numbers == bags // 2),
    }
    return lengths[work["lengths"]]()


def sort_bags(work: Fields, keys: Tensor, lengths: Tensor) -> Callable[[], Tensor]:
    """PyTorch has no sort within bags. This sorts by key and then by bag, and gives the values."""
    ids, ends = torch.repeat_interleave(lengths).int(), lengths.cumsum(0)[:, None]

    def call() -> Tensor:
        by_key = keys.argsort(stable=True)
        order = by_key[ids[by_key].argsort(stable=True)]
        if work["wanted"] in ("Values", "Positions"):
            return keys[order]
        places = ends - lengths[:, None] + torch.arange(work["wanted"]["First"], device=DEVICE)
        return keys[order[places.clamp(max=len(keys) - 1)]].where(places < ends, 0)

    return call


def running(work: Fields) -> Callable[[Tensor], Tensor]:
    """The function of a `Running`."""
    dim = 0 if work["is_down"] else 1
    if work["operator"] == "max":
        return lambda src: src.cummax(dim).values
    return lambda src: src.cumprod(dim, dtype=src.dtype)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return torch.nn.functional.silu(gate) * up


def rms_norm(src: Tensor, gain: Tensor) -> Tensor:
    return torch.nn.functional.rms_norm(src, gain.shape, gain, 1e-6)


def small_values(src: Tensor) -> Tensor:
    return src[src < 0.5]


def recurrence_by_doubling(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """Eager PyTorch has no recurrence. This takes a pass for each bit of the length."""
    a, h, length, reach = a.clone(), b.clone(), b.shape[dim], 1
    while reach < length:
        earlier_a, earlier_h = (it.narrow(dim, 0, length - reach) for it in (a, h))
        later_a, later_h = (it.narrow(dim, reach, length - reach) for it in (a, h))
        later_h += later_a * earlier_h
        later_a.copy_(later_a * earlier_a)
        reach *= 2
    return h


def reduction(work: Fields) -> Callable[[Tensor], Tensor]:
    """The function of a `Reduce` or a `Softmax`."""
    dim = 0 if work["is_down"] else 1
    functions: dict[str, Callable[[Tensor], Tensor]] = {
        "sum": lambda src: src.sum(dim),
        "mean": lambda src: src.mean(dim),
        "max": lambda src: src.amax(dim),
        "argmin": lambda src: src.argmin(dim),
        "var": lambda src: torch.stack(torch.var_mean(src, dim, correction=0)),
        "logsumexp": lambda src: src.logsumexp(dim),
        "softmax": lambda src: src.log_softmax(dim) if work["is_log"] else src.softmax(dim),
    }
    return functions[work.get("statistic", "softmax")]


def bags_of_rows(work: Fields) -> tuple[Tensor, Tensor]:
    """The offsets of an `OverBags`, and each row's bag."""
    lengths = bag_lengths(work, work["src"]["shape"][0])
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]), torch.repeat_interleave(lengths)


def over_bags(kind: str, offsets: Tensor, ids: Tensor) -> Callable[[Tensor], Tensor]:
    """PyTorch has only the reductions. A scan is a difference of sums, which needs `f64`."""
    reduce = partial(torch.segment_reduce, offsets=offsets, unsafe=True)

    def scan(src: Tensor) -> Tensor:
        sums = src.t().cumsum(1, dtype=torch.float64).t()
        return (sums - (sums - src)[offsets[ids]]).to(src.dtype)

    def softmax(src: Tensor) -> Tensor:
        terms = (src - reduce(src, "max")[ids]).exp()
        return terms / reduce(terms, "sum")[ids]

    functions: dict[str, Callable[[Tensor], Tensor]] = {"scan": scan, "softmax": softmax}
    return functions.get(kind, lambda src: reduce(src, kind))


def scattered(kind: str, ids: Tensor, bags: int) -> Callable[[Tensor], Tensor]:
    """A maximum or a softmax by atomic scatters, as graph libraries write them."""

    def largest(src: Tensor) -> Tensor:
        least = src.new_full((bags, src.shape[1]), -torch.inf)
        return least.scatter_reduce(0, ids[:, None].expand_as(src), src, "amax")

    def softmax(src: Tensor) -> Tensor:
        terms = (src - largest(src)[ids]).exp()
        return terms / src.new_zeros((bags, src.shape[1])).index_add(0, ids, terms)[ids]

    return largest if kind == "max" else softmax

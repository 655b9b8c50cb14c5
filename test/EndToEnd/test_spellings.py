"""Each spelling of a core op becomes that op, and no near miss does. Both equal ONNX Runtime."""

import itertools
from random import Random

import numpy as np
import pytest
from command import ops
from graphs import Graph, floats

IMAGE = (2, 8, 5, 6)
with_any_sizes = pytest.mark.parametrize("dynamic", [(), (0, 2, 3)], ids=["static", "dynamic"])


def planned(normc, graph, *outputs):
    """Checks the results, and returns the calls that are not conversions, with what each fused."""
    normc.check(graph, *outputs)
    steps = normc.explain(graph.model(*outputs), "--device", "cpu")["steps"]
    return [
        "+".join([step["op"], *step["fused"]]) for step in steps if step["op"] != "convert_layout"
    ]


def start(dynamic=(), shape=IMAGE, scale=1.0, opset=17):
    graph = Graph(opset)
    return graph, graph.input(graph.random(*shape) * np.float32(scale), dynamic=dynamic)


def group_norm(graph, x, channels, rank=4, *, grouped=(0, 4, -1), back=None, weights=None):
    op, groups = graph.op, grouped[1]
    y = op("Reshape", x, list(grouped))
    y = op("InstanceNormalization", y, floats([1] * groups), floats([0] * groups), epsilon=0.25)
    y = op("Reshape", y, back or op("Shape", x))
    shape = (channels, *[1] * (rank - 2))
    scale, bias = weights or (graph.random(*shape), graph.random(*shape))
    return op("Add", op("Mul", y, scale), bias)


def silu(graph, x):
    return graph.op("Mul", x, graph.op("Sigmoid", x))


@with_any_sizes
@pytest.mark.parametrize("groups", [1, 4, 8])
def test_group_norm(normc, groups, dynamic):
    graph, x = start(dynamic)
    silu(graph, group_norm(graph, x, 8, grouped=(0, groups, -1)))
    assert planned(normc, graph) == ["instance_norm+silu"]


def test_group_norm_with_a_constant_shape_and_a_residual(normc):
    graph, x = start()
    y = group_norm(graph, x, 8, back=list(IMAGE))
    graph.op("Div", graph.op("Add", y, x), floats(1))
    assert planned(normc, graph) == ["instance_norm+add"]


@with_any_sizes
def test_group_norm_with_weights_as_inputs(normc, dynamic):
    graph, x = start(dynamic)
    weights = [graph.op("Unsqueeze", graph.input((8,)), [1, 2]) for _ in range(2)]
    silu(graph, group_norm(graph, x, 8, weights=weights))
    assert planned(normc, graph) == ["instance_norm+silu"]


@with_any_sizes
def test_group_norm_of_flattened_pixels(normc, dynamic):
    graph, x = start(dynamic)
    silu(graph, group_norm(graph, graph.op("Reshape", x, [0, 8, -1]), 8, rank=3))
    assert planned(normc, graph) == ["instance_norm+silu"]


@pytest.mark.parametrize(
    "options",
    [{"grouped": (1, 4, -1)}, {"grouped": (0, 3, -1)}, {"back": [1, 16, 5, 6], "channels": 16}],
    ids=["across_samples", "splitting_channels", "other_channels"],
)
def test_group_norm_near_miss(normc, options):
    graph, x = start()
    group_norm(graph, x, **{"channels": 8} | options)
    assert "apply" in planned(normc, graph)


def instance_norm(graph, x, *, axes=(2, 3), square="Mul", twice=False, flat=False, root="Div"):
    op = graph.op

    def mean(value):
        flattened = op("Reshape", value, [0, 8, 1, -1]) if flat else value
        return op("ReduceMean", flattened, axes=list(axes))

    centred = op("Sub", x, mean(x))
    measured = op("Sub", x, mean(x)) if twice else centred
    variance = mean(op(square, measured, measured if square == "Mul" else floats(2)))
    if root == "epsilon_outside":
        y = op("Div", centred, op("Add", op("Sqrt", variance), floats(0.25)))
    elif root == "Pow":
        y = op("Mul", centred, op("Pow", op("Add", variance, floats(0.25)), floats(-0.5)))
    else:
        deviation = op("Sqrt", op("Add", floats([0.25]), variance))
        divisor = op("Reciprocal", deviation) if root == "Reciprocal" else deviation
        y = op("Div" if root == "Div" else "Mul", centred, divisor)
    return op("Relu", op("Add", op("Mul", graph.random(8, 1, 1), y), graph.random(1, 8, 1, 1)))


@with_any_sizes
@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"twice": True},
        {"flat": True},
        {"square": "Pow", "axes": (-1, -2)},
        {"root": "Reciprocal"},
        {"root": "Pow"},
    ],
    ids=str,
)
def test_instance_norm_by_hand(normc, spelling, dynamic):
    graph, x = start(dynamic)
    instance_norm(graph, x, **spelling)
    assert planned(normc, graph) == ["instance_norm+relu"]


def test_norm_of_a_whole_sample_is_one_group(normc):
    graph, x = start()
    instance_norm(graph, x, axes=(1, 2, 3))
    assert planned(normc, graph) == ["instance_norm+relu"]


def test_norm_along_rows_is_a_layer_norm(normc):
    graph, x = start()
    instance_norm(graph, x, axes=(3,))
    assert planned(normc, graph)[0] == "layer_norm"


@pytest.mark.parametrize(("shape", "axis"), [((2, 5, 12), 2), ((7, 12), 1), ((2, 12, 3, 5), 1)])
def test_layer_norm_takes_its_scale_and_bias(normc, shape, axis):
    graph = Graph()
    op, x, sizes = graph.op, graph.input(shape), [12, *[1] * (len(shape) - 1 - axis)]
    centred = op("Sub", x, op("ReduceMean", x, axes=[axis]))
    variance = op("ReduceMean", op("Pow", centred, floats(2)), axes=[axis])
    z = op("Div", centred, op("Sqrt", op("Add", variance, floats(1e-6))))
    op("Add", op("Mul", z, graph.random(*sizes)), graph.random(*sizes))
    assert planned(normc, graph) == ["layer_norm"]


def test_norm_of_separate_reductions_is_one_op(normc):
    graph, x = start(shape=(1, 32, 64, 64))
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes=[2, 3]))
    variance = graph.op("ReduceMean", graph.op("Mul", centred, centred), axes=[2, 3])
    graph.op("Div", centred, graph.op("Sqrt", graph.op("Add", variance, floats(1e-5))))
    assert planned(normc, graph) == ["instance_norm"]


@pytest.mark.parametrize(
    "spelling",
    [{"axes": (1, 3)}, {"axes": (0, 2, 3)}, {"root": "epsilon_outside"}],
    ids=str,
)
def test_instance_norm_near_miss(normc, spelling):
    graph, x = start()
    instance_norm(graph, x, **spelling)
    assert planned(normc, graph).count("reduce") == 2


def batch_norm(graph, x, channels, repeats=1, **attributes):
    parameters = [graph.random(channels) for _ in range(4)]
    parameters[3] = np.abs(parameters[3])
    tiled = [graph.op("Tile", each, [repeats]) for each in parameters]
    return graph.op("BatchNormalization", x, *tiled, epsilon=0.25, **attributes)


@pytest.mark.parametrize("batch", [1, 2])
def test_instance_norm_with_stored_statistics_is_folded(normc, batch):
    graph, x = start(shape=(batch, 8, 5, 6))
    y = graph.op("Reshape", graph.op("Conv", x, graph.random(4, 8, 1, 1)), [1, batch * 4, 5, 6])
    graph.op("Relu", graph.op("Reshape", batch_norm(graph, y, 4, batch), [batch, 4, 5, 6]))
    assert planned(normc, graph) == ["convolution+bias+relu"]


def test_batch_norm_in_training_mode_is_an_instance_norm_of_one_sample(normc):
    graph, x = start(shape=(1, 8, 5, 6))
    y = batch_norm(graph, x, 8, training_mode=1)
    graph.nodes[-1].output.extend(["mean", "variance"])
    assert planned(normc, graph, y) == ["instance_norm"]


def hardswish(graph, x, spelling, *, shift=3, top=6, divisor=6, alpha=1 / 6, gated=None):
    op, gated = graph.op, gated or x
    if spelling == "HardSigmoid":
        return op("Mul", gated, op("HardSigmoid", x, alpha=alpha, beta=0.5))
    shifted = op("Add", x, floats([shift]))
    if spelling == "Min":
        ramp = op("Min", op("Relu", shifted), floats(top))
    else:
        ramp = op("Clip", shifted, floats(0), floats(top))
    if spelling == "gate_first":
        return op("Mul", op("Div", ramp, floats([divisor])), gated)
    return op("Div", op("Mul", gated, ramp), floats([divisor]))


@with_any_sizes
@pytest.mark.parametrize("spelling", ["HardSigmoid", "Clip", "Min", "gate_first"])
def test_hardswish(normc, spelling, dynamic):
    graph, x = start(dynamic)
    y = batch_norm(graph, graph.op("Conv", x, graph.random(4, 8, 1, 1)), 4)
    hardswish(graph, y, spelling)
    assert planned(normc, graph) == ["convolution+bias+hardswish"]


def test_hardswish_near_misses(normc):
    graph, x = start(scale=4)
    other = graph.input(IMAGE)
    misses = [hardswish(graph, x, "HardSigmoid", alpha=0.2)]
    misses += [hardswish(graph, x, each, gated=other) for each in ("HardSigmoid", "Clip")]
    misses += [
        hardswish(graph, x, spelling, **{number: 5})
        for spelling in ("Clip", "Min", "gate_first")
        for number in ("shift", "top", "divisor")
    ]
    assert not any("hardswish" in call for call in planned(normc, graph, *misses))


def l2_normalize(graph, x, spelling, axes=(1,), measured=None):
    op, epsilon, measured = graph.op, floats(0.5), measured or x
    if spelling == "torchvision":
        length = op("Clip", op("ReduceL2", measured, axes=list(axes)), epsilon)
        return op(
            "Mul", graph.random(1, 8, 1, 1), op("Div", x, op("Expand", length, op("Shape", x)))
        )
    squares = op("ReduceSum", op("Pow", measured, floats(2)), list(axes))
    length = {
        "ssd.pytorch": lambda: op("Add", op("Sqrt", squares), epsilon),
        "dynamo": lambda: op("Sqrt", squares),
        "caffe": lambda: op("Sqrt", op("Add", squares, epsilon)),
        "tensorflow": lambda: op("Sqrt", op("Max", squares, epsilon)),
    }[spelling]()
    return op("Mul", op("Expand", graph.random(1, 8, 1, 1), op("Shape", x)), op("Div", x, length))


L2_SPELLINGS = ["torchvision", "ssd.pytorch", "dynamo", "caffe", "tensorflow"]


@with_any_sizes
@pytest.mark.parametrize("spelling", L2_SPELLINGS)
def test_l2_normalize_keeps_its_epsilon(normc, spelling, dynamic):
    # Lengths lie on both sides of epsilon, so that its place decides the result.
    graph, x = start(dynamic, scale=0.2)
    results = [l2_normalize(graph, x, spelling, axes) for axes in [(1,), (1, 2, 3)]]
    assert planned(normc, graph, *results) == ["l2_normalize"] * 2


def test_l2_normalize_near_misses(normc):
    graph, x = start(scale=0.2)
    misses = [{"axes": (2, 3)}, {"axes": (0, 1)}, {"measured": graph.input(IMAGE)}]
    results = [
        l2_normalize(graph, x, spelling, **miss)
        for spelling, miss in itertools.product(L2_SPELLINGS, misses)
    ]
    assert "l2_normalize" not in planned(normc, graph, *results)


@with_any_sizes
@pytest.mark.parametrize(
    ("op", "weights", "channels", "group"),
    [
        ("Conv", (6, 8, 3, 3), 6, 1),
        ("Conv", (8, 1, 3, 3), 8, 8),
        ("ConvTranspose", (8, 6, 2, 2), 6, 1),
        ("ConvTranspose", (8, 3, 2, 2), 12, 4),
    ],
)
def test_batch_norm_is_folded_into_a_convolution(normc, op, weights, channels, group, dynamic):
    graph, x = start(dynamic)
    y = graph.op(op, x, graph.random(*weights), graph.random(channels), group=group)
    y = graph.op("Sub", graph.random(channels, 1, 1), batch_norm(graph, y, channels))
    graph.op("Relu", graph.op("Div", y, floats(3)))
    [call] = planned(normc, graph)
    assert call.endswith("+bias+relu")


@with_any_sizes
def test_batch_norm_after_an_activation_is_one_pass(normc, dynamic):
    graph, x = start(dynamic)
    y = graph.op("Relu", graph.op("Conv", x, graph.random(4, 8, 1, 1)))
    graph.op("Tanh", batch_norm(graph, y, 4))
    assert planned(normc, graph) == ["convolution+relu", "strided_copy", "apply+tanh"]


def test_scales_are_not_folded_into_what_others_read(normc):
    graph, x = start()
    shared = graph.value(graph.random(8, 8, 1, 1))
    y = graph.op("Conv", x, graph.random(8, 8, 1, 1))
    tied = graph.op("Conv", batch_norm(graph, graph.op("Conv", x, shared), 8), shared)
    by_row = graph.op("Mul", graph.op("Conv", x, graph.random(5, 8, 1, 1)), graph.random(5, 1))
    calls = planned(normc, graph, y, batch_norm(graph, y, 8), tied, by_row)
    assert (calls.count("apply"), calls.count("mul")) == (2, 1)


@with_any_sizes
@pytest.mark.parametrize(
    ("pads", "options", "stays"),
    [
        ([0, 0, 0, 0, 0, 0, 1, 1], {}, False),
        ([0, 0, 2, 1, 0, 0, 0, 3], {}, False),
        ([0, 0, 1, 1] * 2, {"value": 1.0}, True),
        ([0, 0, 1, 1] * 2, {"mode": "edge"}, True),
        ([0, 0, -1, 1] * 2, {}, True),
        ([1, 0, 1, 1] * 2, {}, True),
    ],
)
def test_only_zero_padding_is_folded_into_a_convolution(normc, pads, options, stays, dynamic):
    graph, x = start(dynamic, opset=9)
    y = graph.op("Pad", x, pads=pads, **options)
    graph.op("Conv", y, graph.random(4, 8, 3, 3), pads=[1, 0, 0, 1], strides=[2, 2])
    assert planned(normc, graph) == ["pad"] * stays + ["convolution"]


@pytest.mark.parametrize("is_input", [False, True])
def test_matmul_takes_its_bias_and_activation(normc, is_input):
    graph, x = start((0,), shape=(2, 5, 6))
    weights = [graph.random(6, 4), graph.random(4)]
    weights = [graph.input(each) for each in weights] if is_input else weights
    graph.op("Relu", graph.op("Add", weights[1], graph.op("MatMul", x, weights[0])))
    assert planned(normc, graph) == ["matmul+bias+relu"]


def test_only_transposes_of_matrices_become_flags(normc):
    graph, x = start(shape=(3, 3, 3))
    other = graph.input((3, 3, 3))
    results = [
        graph.op("MatMul", *(graph.op("Transpose", each, perm=order) for each in (x, other)))
        for order in ([0, 2, 1], [1, 2, 0])
    ]
    assert planned(normc, graph, *results) == ["matmul", "transpose", "transpose", "matmul"]


def attention(graph, x, channels):
    """As diffusers writes it, with one head."""
    op = graph.op

    def swapped(value):
        return op("Transpose", value, perm=[0, 2, 1])

    def linear(value):
        return op(
            "Add", graph.random(channels), op("MatMul", value, graph.random(channels, channels) / 4)
        )

    def head(value, order):
        return op("Transpose", op("Reshape", linear(value), [0, -1, 1, channels]), perm=order)

    rows = swapped(op("Reshape", x, [0, channels, -1]))
    rows = swapped(group_norm(graph, swapped(rows), channels, rank=3))
    query, key, value = (head(rows, order) for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    width = op("Cast", op("Slice", op("Shape", query), [-1], [2**63 - 1]), to=1)
    scale = op("Sqrt", op("Div", floats([1]), op("Sqrt", width)))
    weights = op("Softmax", op("MatMul", op("Mul", query, scale), op("Mul", key, scale)))
    mixed = op("Transpose", op("MatMul", weights, value), perm=[0, 2, 1, 3])
    y = swapped(linear(op("Reshape", mixed, [0, -1, channels])))
    return op("Div", op("Add", op("Reshape", y, op("Shape", x)), x), floats(1))


@with_any_sizes
def test_attention_between_convolutions_moves_no_tensor(normc, dynamic):
    graph, x = start(dynamic)
    y = attention(graph, graph.op("Conv", x, graph.random(16, 8, 3, 3), pads=[1] * 4), 16)
    graph.op("Conv", y, graph.random(8, 16, 3, 3))
    normc.check(graph, limit=1e-4)
    calls = ops(normc.explain(graph.model(), "--device", "cpu")["steps"])
    inner = calls[calls.index("convolution") + 1 : -calls[::-1].index("convolution") - 1]
    assert inner == ["instance_norm", *["matmul"] * 3, "attention", "matmul", "add"]


def random_chain(graph, x, random):
    """Most sizes are equal, so that a rewrite that mistakes one axis for another still verifies."""
    shape = [2, 4, 4, 4]
    for _ in range(8):
        kind = random.choice(["weights", "arithmetic", "arithmetic", "reshape", "transpose"])
        if kind == "arithmetic":
            sizes = [size if random.random() < 0.3 else 1 for size in shape]
            operands = [x, np.abs(graph.random(*sizes)) + 1]
            op = random.choice(["Add", "Sub", "Mul", "Div"])
            x = graph.op(op, *operands[:: 1 if op == "Div" else random.choice([1, -1])])
        elif kind == "reshape":
            shape = random.choice([[2, 4, 4, 4], [2, 4, 16], [2, 2, 32], [1, 8, 4, 4], [4, 4, 8]])
            x = graph.op("Reshape", x, [-1, *shape[1:]] if random.random() < 0.5 else shape)
        elif kind == "transpose":
            order = random.sample(range(len(shape)), len(shape))
            x, shape = graph.op("Transpose", x, perm=order), [shape[axis] for axis in order]
        elif (op := random.choice(["Conv", "ConvTranspose", "MatMul", "norm"])) == "norm":
            x = graph.norm(x, shape[1], epsilon=0.25)
        elif op == "MatMul":
            x = graph.op(op, x, graph.random(shape[-1], shape[-1]))
        else:
            x = graph.op(op, x, graph.random(shape[1], shape[1], *[1] * (len(shape) - 2)))
    return x


@with_any_sizes
@pytest.mark.parametrize("seed", range(3))
def test_random_chains_of_foldable_ops(normc, seed, dynamic):
    graph, random = Graph(), Random(seed)
    chains = [
        random_chain(graph, graph.input((2, 4, 4, 4), dynamic=dynamic), random) for _ in range(60)
    ]
    normc.check(graph, *chains, limit=1e-4)

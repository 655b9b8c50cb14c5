"""Each import rule against ONNX Runtime, and the near misses that it must refuse."""

import itertools

import numpy as np
import pytest
from command import RefusedError, assert_close, everywhere, ops, save
from graphs import NEWEST_OPSET, Graph, case_name, floats, noise, single
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

LINE, PLANE, VOLUME = (2, 4, 11), (2, 4, 9, 10), (1, 4, 5, 6, 7)
FILTER, TRANSPOSED = (6, 4, 3, 3), (4, 6, 3, 3)
SAME = ("SAME_UPPER", "SAME_LOWER")
DYNAMIC = (0, 2, 3)
VARIANCE = floats([0.5, 1, 0, 9])

ACCEPTED = [
    *(
        single(op, PLANE)
        for op in ("Relu", "Sigmoid", "Tanh", "HardSwish", "Identity", "LeakyRelu")
    ),
    *(single("Relu", shape) for shape in [(), (7,), (3, 5), (2, 1, 2, 1, 2, 3), (0, 3, 4, 4)]),
    *(single("LeakyRelu", PLANE, alpha=alpha) for alpha in (0.0, 1.0, 2.5, -0.5)),
    *(single("PRelu", PLANE, slope) for slope in [(), (1,), (4, 1, 1), (10,), PLANE]),
    single("Cast", PLANE, to=TensorProto.FLOAT16),
    single("Cast", noise(*PLANE).astype(np.float16), to=TensorProto.FLOAT, opset=19, saturate=1),
    single("Conv", LINE, (6, 4, 3), (6,), pads=[2, 0], strides=[2]),
    single("Conv", PLANE, FILTER, kernel_shape=[3, 3], opset=9),
    single("Conv", PLANE, FILTER, (6,), pads=[0, 0, 1, 1], strides=[2, 3]),
    single("Conv", PLANE, FILTER, pads=[6, 6, 6, 6], dilations=[6, 2]),
    single("Conv", PLANE, (6, 2, 3, 1), (6,), group=2),
    single("Conv", PLANE, (4, 1, 5, 5), group=4, pads=[2] * 4),
    single("Conv", PLANE, FILTER, auto_pad="VALID"),
    single("Conv", VOLUME, (3, 4, 1, 3, 3), (3,), pads=[0, 1, 1] * 2, strides=[1, 2, 2]),
    *(
        single("Conv", PLANE, (6, 4, 4, 3), auto_pad=same, strides=strides, dynamic=dynamic)
        for same, strides, dynamic in itertools.product(SAME, ([1, 1], [2, 2]), ((), DYNAMIC))
    ),
    single("ConvTranspose", LINE, (4, 3, 2), (3,), strides=[2]),
    single("ConvTranspose", PLANE, TRANSPOSED, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
    single("ConvTranspose", PLANE, (4, 3, 3, 2), (6,), group=2, dilations=[2, 1], dynamic=DYNAMIC),
    single("ConvTranspose", PLANE, TRANSPOSED, strides=[2, 2], output_shape=[18, 20]),
    single("ConvTranspose", PLANE, TRANSPOSED, (6,), strides=[3, 2], output_shape=[28, 22]),
    *(single("ConvTranspose", PLANE, TRANSPOSED, strides=[2, 2], auto_pad=same) for same in SAME),
    single("ConvTranspose", VOLUME, (4, 2, 1, 2, 2), (2,), strides=[1, 2, 2]),
    *(
        single(op, shape, opset=19, **attributes)
        for op in ("MaxPool", "AveragePool")
        for shape, attributes in [
            (LINE, {"kernel_shape": [3]}),
            (PLANE, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 2]}),
            (PLANE, {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
            (PLANE, {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "pads": [1] * 4}),
            (PLANE, {"kernel_shape": [3, 2], "dilations": [2, 3]}),
            *((PLANE, {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": s}) for s in SAME),
            (VOLUME, {"kernel_shape": [2, 2, 2], "strides": [2, 2, 2], "dynamic": (0, 2, 4)}),
        ]
    ),
    single("AveragePool", PLANE, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1, opset=9),
    single("MaxPool", PLANE, kernel_shape=[3, 3], strides=[2, 2], auto_pad=SAME[0], dynamic=(2, 3)),
    *(single("Concat", PLANE, PLANE, PLANE, axis=axis) for axis in (0, 1, 2, -1)),
    single("Concat", PLANE, (2, 0, 9, 10), axis=1),
    single("Concat", PLANE, axis=1),
    *(
        single("Pad", PLANE, [0, 0, 1, 2, 0, 0, 3, 0], mode=mode, opset=19, dynamic=DYNAMIC)
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    single("Pad", PLANE, pads=[0, 1, 1, 2, 1, 2, 3, 0], value=1.5, opset=9),
    single("Pad", PLANE, [0, -1, -2, 1, 0, 0, 1, -3], floats(2), opset=11),
    single("Pad", VOLUME, [1, 2, 0, 1], None, [-1, 2], mode="edge", opset=18),
    *(single("Reshape", PLANE, to, dynamic=DYNAMIC) for to in ([0, 2, -1], [-1], [0, 0, 0, 2, 5])),
    single("Reshape", (0, 3, 4), [3, 4, 0], allowzero=1),
    *(single("Flatten", PLANE, axis=axis, dynamic=DYNAMIC) for axis in (0, 1, -1, 4)),
    single("Squeeze", (1, 3, 1, 4)),
    single("Squeeze", (1, 3, 1, 4), axes=[-2], opset=11),
    single("Squeeze", (1, 3, 1, 4), [0], dynamic=(0, 3)),
    single("Unsqueeze", LINE, axes=[3, 0], opset=9),
    single("Unsqueeze", LINE, [-1, 2], dynamic=(0, 2)),
    *(
        single(op, PLANE, floats(scales), mode=mode, opset=opset)
        for mode in ("nearest", "linear")
        for op, opset, scales in [
            ("Upsample", 9, [1, 1, 2, 1.5]),
            ("Resize", 10, [1, 1, 2.5, 3]),
            ("Resize", 10, [1, 1, 0.6, 0.5]),
        ]
    ),
    single("Resize", PLANE, floats([]), floats([]), [2, 4, 5, 17], opset=11),
    single("Resize", PLANE, None, floats([3, 2]), axes=[3, 2], opset=18, dynamic=DYNAMIC),
    single("Resize", LINE, None, floats([1, 1, 2]), mode="linear"),
    single("Resize", VOLUME, None, floats([1, 1, 2, 2, 2]), mode="linear"),
    *(single("InstanceNormalization", shape, (4,), (4,)) for shape in (LINE, PLANE, VOLUME)),
    single("InstanceNormalization", PLANE, (4,), (4,), epsilon=0.5, opset=9, dynamic=DYNAMIC),
    *(
        single("BatchNormalization", shape, (4,), (4,), (4,), VARIANCE, opset=opset, dynamic=(0,))
        for shape, opset in [((3, 4), 9), (LINE, 14), (PLANE, 15), (VOLUME, 9)]
    ),
    *(single(op, np.abs(noise(*PLANE))) for op in ("Exp", "Sqrt", "Neg", "Reciprocal")),
    *(single("Pow", np.abs(noise(*PLANE)), power) for power in [(4, 1, 1), 3, floats(-0.5)]),
    single("HardSigmoid", PLANE),
    single("HardSigmoid", PLANE, alpha=0.7, beta=-0.1, opset=9),
    single("Clip", PLANE, min=-0.5, opset=9),
    single("Clip", PLANE, None, floats(0.5), opset=11),
    single("Clip", PLANE, floats(1), floats(-1)),
    *(single(op, PLANE, (10,), (), (4, 1, 1)) for op in ("Min", "Max")),
    *(
        single(op, shape, dynamic=(0, 2))
        for op in ("GlobalAveragePool", "GlobalMaxPool")
        for shape in (LINE, PLANE, VOLUME)
    ),
    *(
        graph
        for op in ("ReduceMean", "ReduceSum", "ReduceL2", "ReduceMax")
        for graph in [
            single(op, PLANE, opset=9),
            single(op, PLANE, axes=[-1, 1], keepdims=0, opset=11, dynamic=DYNAMIC),
            single(op, PLANE, [1], opset=18, dynamic=DYNAMIC),
            single(op, np.abs(noise(*PLANE)), noop_with_empty_axes=1, opset=18),
        ]
    ),
    *(single("Softmax", PLANE, opset=opset) for opset in (9, 13)),
    *(
        single("Softmax", PLANE, axis=axis, opset=opset, dynamic=DYNAMIC)
        for axis, opset in itertools.product((0, 1, -2, 3), (11, 13))
    ),
    *(
        single("MatMul", lhs, rhs, dynamic=(0,))
        for lhs, rhs in itertools.product([(4,), (3, 4), (2, 1, 3, 4)], [(4,), (4, 5), (6, 4, 5)])
    ),
    single("Gemm", (3, 4), (5, 4), (5,), transB=1, opset=9, dynamic=(0,)),
    single("Gemm", (4, 3), (4, 5), (3, 1), transA=1, alpha=0.5, beta=-2.0),
    single("Gemm", (3, 4), (4, 5), (1, 5), alpha=0.5, beta=-2.0),
    single("Gemm", (3, 4), (4, 5)),
    single("Transpose", VOLUME),
    *(
        single("Transpose", (2, 8, 1, 5), perm=order, dynamic=(0, 3))
        for order in itertools.permutations(range(4))
        if order[0] < 2
    ),
    single("Slice", PLANE, starts=[1, -4], ends=[3, 99], axes=[1, 3], opset=9, dynamic=DYNAMIC),
    single("Expand", (3, 1), [2, 1, 6], dynamic=(0,)),
    single("Expand", PLANE, [10]),
    single("Tile", PLANE, [2, 1, 3, 1], opset=9, dynamic=DYNAMIC),
    single("Tile", LINE, [1, 0, 2]),
    *(single(op, PLANE, (10,), (4, 1, 1)) for op in ("Sum", "Mean")),
    *(single(op, PLANE, axes=[1, -1], dynamic=DYNAMIC) for op in ("ReduceMin", "ReduceSumSquare")),
    single("Elu", PLANE, alpha=0.3),
    single("Einsum", PLANE, equation="abcd->db"),
    single("Einsum", PLANE, (2, 4, 7, 10), equation="blxd,blyd->blxy", dynamic=(0, 2)),
    single("Einsum", PLANE, (1, 4, 9, 3), equation="...ji, ...jk"),
    single("Einsum", PLANE, (10, 4), (3, 9, 5), equation="abcd,db,ecf->ea", dynamic=(0,)),
    single("Einsum", (3,), (4,), equation="b,a"),
    single("Einsum", (3,), (3,), equation="i,i"),
    single("Dropout", PLANE, floats(0.5), False),
    single("Dropout", PLANE, ratio=0.5, opset=7),
    single("LayerNormalization", PLANE, (10,), (10,), dynamic=DYNAMIC),
    single("LayerNormalization", PLANE, (4, 9, 10), axis=1, epsilon=0.5),
    single("LayerNormalization", (7,), (7,), (7,)),
    single("RMSNormalization", PLANE, (10,), opset=23, dynamic=(0, 2)),
    single("RMSNormalization", PLANE, (9, 10), axis=2, epsilon=0.5, opset=23),
]


@pytest.mark.parametrize("graph", ACCEPTED, ids=case_name)
def test_equals_onnxruntime(normc, graph):
    normc.check(graph)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div"])
def test_broadcasts_either_operand(normc, op):
    graph = Graph()
    x, results = graph.input(PLANE), []
    for shape in [PLANE, (), (1,), (10,), (4, 1, 1), (2, 4, 1, 1), (2, 1, 9, 10), (3, 1, 1, 1, 1)]:
        for other in (graph.input(shape), graph.random(*shape)):
            results += [graph.op(op, x, other), graph.op(op, other, x)]
    results.append(graph.op(op, graph.input((3, 1, 5)), graph.input((4, 1))))
    normc.check(graph, *results)


@pytest.mark.parametrize("dynamic", [(), (2, 3)])
@pytest.mark.parametrize(
    "coordinates", ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
)
def test_resizes_in_every_mode(normc, coordinates, dynamic):
    graph = Graph()
    x = graph.input(PLANE, dynamic=dynamic)
    roundings = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    modes = [{"mode": "linear"}, *({"nearest_mode": rounding} for rounding in roundings)]
    targets = [
        *([floats([1, 1, *scales])] for scales in [(2, 2), (1.7, 0.6), (0.5, 3), (1, 1.15)]),
        *([None, [2, 4, *sizes]] for sizes in [(13, 7), (1, 20), (9, 1)]),
    ]
    results = [
        graph.op("Resize", x, None, *target, coordinate_transformation_mode=coordinates, **mode)
        for mode in modes
        for target in targets
    ]
    normc.check(graph, *results)


@pytest.mark.parametrize("dynamic", [(), (1,)])
def test_slices_between_any_bounds(normc, dynamic):
    graph = Graph()
    x = graph.input((2, 7), dynamic=dynamic)
    # ONNX Runtime reads the largest end as "to the edge" even where it steps backwards.
    bounds = [-(2**63), -9, -3, 0, 2, 7, 2**62]
    slices = [
        graph.op("Slice", x, [start], [end], [-1], [step])
        for start, end, step in itertools.product(bounds, bounds, [1, 3, -1, -2])
    ]
    graph.op("Concat", *slices, axis=1)
    normc.check(graph, limit=0)


def test_computes_bounds_and_shapes_from_dynamic_sizes(normc):
    graph = Graph()
    op, x, other = graph.op, graph.input(PLANE, dynamic=DYNAMIC), graph.input((3,), dynamic=(0,))
    count, shape = op("Shape", other), op("Shape", x)
    seven = numpy_helper.from_array(floats([7]))
    results = [
        op("Slice", x, count, op("Neg", count), [3]),
        op("Slice", graph.random(9), op("Min", count, [2]), op("Max", count, [5])),
        op("Tile", graph.random(4), count),
        op("Relu", op("Expand", graph.random(4, 1, 1), shape)),
        op("Concat", x, op("ConstantOfShape", shape, value=seven), axis=1),
    ]
    normc.check(graph, *results)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizes_by_the_ratio_of_dynamic_sizes(normc, mode):
    graph = Graph(10)
    x, like = graph.input(PLANE, dynamic=DYNAMIC), graph.input((1, 1, 18, 25), dynamic=(2,))

    def extent(image):
        return graph.op("Cast", graph.op("Slice", graph.op("Shape", image), [2], [4]), to=1)

    scales = graph.op("Concat", floats([1, 1]), graph.op("Div", extent(like), extent(x)), axis=0)
    graph.op("Resize", x, scales, mode=mode)
    normc.check(graph)


def test_broadcasts_a_dynamic_size_of_one(normc):
    graph = Graph()
    small, full = (graph.input(shape, dynamic=DYNAMIC) for shape in [(1, 4, 1, 10), PLANE])
    graph.op("Tanh", graph.op("Softmax", graph.op("Mul", graph.op("Relu", small), full)))
    normc.check(graph)


@pytest.mark.parametrize("other", [(1, 4, 9, 10), (2, 4, 1, 1)])
@pytest.mark.parametrize("normalises_the_larger", [True, False])
def test_broadcasts_a_dynamic_size_in_a_norms_residual(normc, other, normalises_the_larger):
    graph = Graph()
    shapes = [PLANE, other][:: 1 if normalises_the_larger else -1]
    x, residual = (graph.input(shape, dynamic=DYNAMIC) for shape in shapes)
    y = graph.op("Relu", graph.op("Add", graph.norm(x, 4), graph.op("Tanh", residual)))
    graph.op("Conv", y, graph.random(3, 4, 1, 1))
    assert "add" not in ops(normc.steps(graph.model()))
    normc.check(graph)


@pytest.mark.parametrize("width", [7, 8, 9])
def test_padding_to_whole_windows_from_a_dynamic_size(normc, width):
    graph = Graph()
    op, x = graph.op, graph.input((2, width), dynamic=(1,))
    size = op("Div", op("Size", x), [2])
    needs = op("And", op("Greater", size, [7]), op("Not", op("LessOrEqual", size, [0])))
    extra = op("Where", needs, op("Mod", op("Neg", size), [4]), op("Mod", size, [-5], fmod=1))
    op("Pad", x, op("Concat", [0, 0, 0], extra, axis=0))
    normc.check(graph)


def test_layer_norm_of_a_large_mean(normc):
    graph = single("LayerNormalization", noise(3, 200) + 1000, np.ones(200, np.float32))
    x = graph.inputs[0].astype(np.float64)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    assert_close(normc.run(graph.model(), graph.inputs), [expected.astype(np.float32)])


def every_kind_of_op(opset):
    graph = Graph(opset)
    x = graph.input((2, 3, 12, 14), dynamic=DYNAMIC)
    pads, scales = [0, 0, 1, 1] * 2, floats([1, 1, 2, 2])
    if opset < 11:
        x = graph.op("Pad", x, pads=pads, mode="reflect")
    else:
        x = graph.op("Pad", x, pads, mode="reflect")
    skip = graph.op("LeakyRelu", graph.norm(graph.op("Conv", x, graph.random(8, 3, 3, 3)), 8))
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    low = graph.op(
        "Add", graph.op("MaxPool", skip, **halve), graph.op("AveragePool", skip, **halve)
    )
    gate = graph.op("Sigmoid", graph.op("Conv", low, graph.random(8, 1, 1, 1), group=8))
    low = graph.op("PRelu", graph.op("Mul", low, gate), graph.random(8, 1, 1))
    up = graph.op("ConvTranspose", low, graph.random(8, 5, 2, 2), graph.random(5), strides=[2, 2])
    if opset < 9:
        resized = graph.op("Upsample", low, scales=scales.tolist())
    elif opset < 11:
        resized = graph.op("Upsample" if opset == 9 else "Resize", low, scales)
    else:
        resized = graph.op("Resize", low, floats([]), scales, mode="linear")
    joined = graph.op("Concat", graph.op("Relu", up), graph.op("Tanh", resized), skip, axis=1)
    x = graph.op("Div", graph.op("Sub", joined, floats(1)), floats(3))
    x = graph.op("BatchNormalization", x, *np.abs(graph.random(4, 21)))
    x = graph.op("Mul", x, graph.op("HardSigmoid", graph.op("GlobalAveragePool", x)))
    x = graph.op(
        "Sqrt", graph.op("Exp", graph.op("Min", x, floats(2) if opset > 7 else graph.op("Tanh", x)))
    )
    x = graph.op("Tile", graph.op("Transpose", x, perm=[0, 2, 3, 1]), [1, 2, 1, 1])
    x = graph.op("Softmax", graph.op("MatMul", x, graph.random(21, 3)), axis=3)
    graph.op("Gemm", graph.op("Flatten", x, axis=3), graph.random(3, 2), graph.random(2))
    return graph


@pytest.mark.parametrize("opset", range(7, NEWEST_OPSET + 1))
def test_reads_every_opset(normc, opset):
    # ONNX Runtime lags behind ONNX, and these ops have only gained types since opset 21.
    graph = every_kind_of_op(min(opset, 21))
    expected = graph.expected()
    graph.opset = opset
    assert_close(normc.run(graph.model(), graph.inputs), expected)


@everywhere
def test_runs_every_kind_of_op(normc, target):
    normc.check(every_kind_of_op(17), targets=[target])


@pytest.mark.parametrize("dynamic", ["input", "shape", "both"])
@pytest.mark.parametrize(("given", "wanted"), [(1, 4), (4, 4), (4, 1), (2, 4), (6, 4), (4, 8)])
def test_expands_a_dynamic_axis_only_from_one(normc, given, wanted, dynamic):
    graph = Graph()
    x = graph.input((given,), dynamic=() if dynamic == "shape" else (0,))
    like = graph.input((wanted,), dynamic=() if dynamic == "input" else (0,))
    graph.op("Expand", x, graph.op("Shape", like))
    if given == wanted or 1 in (given, wanted):
        normc.check(graph, limit=0)
        return
    normc("import", save(graph.model()), "-o", "model.mlir")
    for model, options in [("model.onnx", []), ("model.mlir", ["--unoptimized"])]:
        with pytest.raises(RefusedError, match="node 'Expand1': cannot expand axis 0"):
            normc.run(model, graph.inputs, "cpu", *options)


@pytest.mark.parametrize("dynamic", [(), (0, 1)])
@pytest.mark.parametrize("wanted", [(1, 4, 6), (3, 4, 6), (1, 2, 6)])
def test_resize_checks_a_dynamic_batch_and_channels(normc, wanted, dynamic):
    graph = Graph()
    x, like = graph.input((1, 4, 3), dynamic=dynamic), graph.input(wanted, dynamic=range(3))
    graph.op("Resize", x, None, None, graph.op("Shape", like))
    if wanted[:2] == (1, 4):
        normc.check(graph)
    else:
        with pytest.raises(RefusedError, match="node 'Resize1': it cannot resize the batch"):
            normc.run(graph.model(), graph.inputs)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("Gemm", (1, 4), (4, 5), (3, 5), dynamic=(0,)), "larger than the product"),
        (single("BatchNormalization", (2, 1, 3), *[VARIANCE] * 4, dynamic=(1,)), "each channel"),
        (single("Normalize_TRT", PLANE, weights=[1.0], dynamic=(1,)), "per channel"),
    ],
    ids=case_name,
)
def test_refuses_to_broadcast_a_dynamic_size_where_onnx_does_not(normc, graph, cause):
    with pytest.raises(RefusedError, match=f"node '{graph.nodes[0].name}'.*{cause}"):
        normc.run(graph.model(), graph.inputs)


RAMP = floats([[[1, 2, 3, 4, 5]]])


def test_resize_follows_the_specification_where_the_size_stays(normc):
    model = single("Resize", RAMP, None, floats([1, 1, 1.15]), mode="linear").model()
    assert_close(normc.run(model, [RAMP]), ReferenceEvaluator(model).run(None, {"x0": RAMP}))


@pytest.mark.parametrize("same", SAME)
def test_transposed_convolution_has_the_specified_size_for_a_short_kernel(normc, same):
    graph = single("ConvTranspose", RAMP, floats([[[1]]]), strides=[3], auto_pad=same)
    [result], [shorter] = normc.run(graph.model(), [RAMP]), graph.expected()
    assert result.ravel().tolist() == [*shorter.ravel(), 0, 0]
    assert result.size == 3 * RAMP.size


def test_average_follows_onnxruntime_where_a_window_overhangs(normc):
    window = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    graph = single("AveragePool", RAMP, opset=22, **window)
    assert graph.expected()[0].ravel().tolist() == [1.5, 3.5, 5]
    normc.check(graph)


def test_takes_weights_as_inputs(normc):
    graph = Graph()
    x = graph.op("Conv", graph.input(PLANE), graph.input(FILTER), graph.input((6,)))
    x = graph.op("InstanceNormalization", x, graph.input((6,)), graph.input((6,)))
    graph.op("ConvTranspose", x, graph.input((6, 2, 2, 2)), strides=[2, 2])
    normc.check(graph)


def test_takes_statistics_bounds_and_matrices_as_inputs(normc):
    graph = Graph()
    statistics = [graph.input(each) for each in [(4,), (4,), (4,), VARIANCE]]
    x = graph.op("BatchNormalization", graph.input(PLANE), *statistics)
    x = graph.op("Flatten", graph.op("Clip", x, graph.input(floats(-1)), graph.input(floats(2))))
    graph.op("Gemm", x, graph.input((3, 360)), graph.input((3,)), transB=1, beta=0.5)
    normc.check(graph)


def test_runs_a_model_without_inputs(normc):
    graph = Graph()
    x = graph.op("Conv", graph.random(*PLANE), graph.random(*FILTER))
    normc.check(graph, graph.op("Softmax", x), graph.op("Constant", value_floats=[1.0, 2.0]))


def test_returns_inputs_constants_and_a_value_twice(normc):
    graph = Graph()
    x = graph.input(PLANE)
    graph.input((3,))
    y = graph.op("Relu", x)
    constant = graph.op("Identity", graph.random(2, 3))
    views = [graph.op("Flatten", y), graph.op("Flatten", x)]
    normc.check(graph, x, y, graph.op("Identity", y), constant, *views)


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_expands_to_a_shape_in_which_minus_one_keeps_a_size(normc, dynamic):
    """As TorchScript writes `mean.expand(n, -1, h, w)`."""
    graph = Graph()
    op, x = graph.op, graph.input(PLANE, dynamic=dynamic)
    sizes = op("Shape", x)
    wanted = op("Concat", op("Gather", sizes, [0]), [-1], op("Gather", sizes, [2, 3]), axis=0)
    shape = op("Where", op("Equal", wanted, [-1]), [1], wanted)
    op("Mul", op("Expand", op("GlobalAveragePool", x), shape), x)
    normc.check(graph)


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
@pytest.mark.parametrize("width", [PLANE[3], PLANE[3] + 1])
def test_chooses_and_multiplies_sizes(normc, dynamic, width):
    graph = Graph()
    op, x = graph.op, graph.input(PLANE, dynamic=dynamic)
    plane = op("Gather", op("Shape", x), [2, 3])
    rows = op("Reshape", x, op("Concat", [-1], op("ReduceProd", plane), axis=0))
    reals = op("Cast", plane, to=TensorProto.FLOAT)
    repeats = [
        op("Where", op("Equal", sizes, number), [3], [2])
        for sizes, number in [(plane, [width]), (reals, floats([width]))]
    ]
    normc.check(graph, *(op("Tile", rows, each) for each in repeats))


def test_folds_constants(normc):
    graph = Graph()
    op, table = graph.op, graph.random(3, 4, 5)
    seven = numpy_helper.from_array(floats([7]))
    whole = op("Div", op("Constant", value_ints=[7, -7, 9]), op("Constant", value_int=2))
    folded = [
        op("Transpose", table),
        op("Transpose", table, perm=[1, 2, 0]),
        op("Gather", table, [[-1, 0], [2, 2]], axis=1),
        op("Slice", table, [-1, 1], [-(2**63), 2**63 - 1], [2, 0], [-2, 1]),
        op("Concat", table, graph.random(3, 2, 5), axis=1),
        op("Sub", op("Mul", table, graph.random(4, 1)), op("Constant", value_float=0.5)),
        *(op(rounding, op("Mul", table, floats(3))) for rounding in ("Floor", "Ceil")),
        op("Sqrt", op("Constant", value_floats=[2.0, 9.0])),
        op("ConstantOfShape", [2, 3], value=seven),
        op("Cast", whole, to=TensorProto.FLOAT),
        op("Cast", op("Cast", floats([1.9, -1.9]), to=TensorProto.INT32), to=TensorProto.FLOAT),
        op("Unsqueeze", op("Relu", table), [0]),
        op("Where", op("Equal", [[1], [2], [1], [0]], [1, 0, 2, 1, 1]), table, floats(9)),
        op("ReduceProd", table, axes=[2, 0], keepdims=0),
    ]
    x = graph.input(())
    normc.check(graph, *(op("Add", x, value) for value in folded))


def test_reads_weights_in_typed_fields_and_listed_as_inputs(normc):
    graph = single("Mul", noise(2, 3).astype(np.float16), "w")
    graph.constants.append(helper.make_tensor("w", TensorProto.FLOAT16, [3], [1.5, -2, 0.25]))
    graph.ports.append(helper.make_tensor_value_info("w", TensorProto.FLOAT16, [3]))
    normc.check(graph, limit=1e-3)


def test_sorts_nodes_and_ignores_unused_ones(normc):
    graph = every_kind_of_op(17)
    model = graph.model()
    model.graph.node.reverse()
    model.graph.node.append(helper.make_node("LSTM", ["x0"], ["unused"]))
    assert_close(normc.run(model, graph.inputs), graph.expected())


DOUBLE = floats([1, 1, 2, 2])
REFUSED = [
    (single("Relu", PLANE, alpha=0.5), "'alpha' is not supported"),
    (single("Relu", PLANE, PLANE), "input 1 is not supported"),
    (single("Relu", PLANE, domain="com.example"), "com.example.Relu"),
    (single("LeakyRelu", PLANE, alpha=1), "'alpha' is of type INT"),
    (single("Add", PLANE), "input 1 is missing"),
    (single("Add", PLANE, (9,)), "9"),
    (single("Add", PLANE, np.float16(1)), "float16"),
    (single("Clip", PLANE, (2,)), "one number"),
    (single("Clip", PLANE, min=0.0), "'min' is not supported"),
    (single("Clip", PLANE, floats(np.nan)), "NaN"),
    (single("BatchNormalization", PLANE, *[(4,)] * 4, spatial=0), "'spatial'"),
    (single("BatchNormalization", PLANE, *[(4,)] * 3, (3,)), "input 4"),
    (single("ReduceMean", PLANE, axes=[1, -3]), "twice"),
    (single("ReduceSum", PLANE, [4]), "axis 4"),
    (single("GlobalAveragePool", (2, 4)), "rank"),
    (single("Softmax", PLANE, axis=4), "axis 4"),
    (single("MatMul", PLANE, (9, 3)), "cannot multiply"),
    (single("MatMul", PLANE, ()), "rank"),
    (single("Gemm", LINE, (11, 3)), "matrices"),
    (single("Gemm", (1, 4), (4, 5), (3, 5)), "cannot add"),
    (single("Transpose", PLANE, perm=[0, 1, 1, 2]), "no order"),
    (single("Slice", PLANE, [0], [1], [0], [0]), "step is zero"),
    (single("Slice", PLANE, [0, 0], [1, 1], [2, 2]), "twice"),
    (single("Expand", PLANE, [3, 10]), "cannot expand"),
    (single("Tile", PLANE, [2, 2]), "2 repeats for 4 axes"),
    (single("Tile", LINE, [1, -1, 1]), "negative"),
    (single("Conv", PLANE, (6, 3, 3, 3)), "channels"),
    (single("Conv", PLANE, FILTER, (5,)), "bias"),
    (single("Conv", PLANE, FILTER, group=0), "group"),
    (single("Conv", PLANE, FILTER, kernel_shape=[2, 2]), "kernel_shape"),
    (single("Conv", PLANE, FILTER, strides=[0, 1]), "strides"),
    (single("Conv", PLANE, FILTER, pads=[1, 1]), "pads"),
    (single("Conv", PLANE, FILTER, pads=[1] * 4, auto_pad="SAME_UPPER"), "auto_pad"),
    (single("Conv", (1, 4, 1, 1), FILTER), "window"),
    (single("Conv", (1, 1, 2, 2, 2, 2), (1, 1, 1, 1, 1, 1)), "rank"),
    (single("ConvTranspose", PLANE, TRANSPOSED, output_padding=[1, 1]), "padding"),
    (single("MaxPool", PLANE), "window"),
    (single("Concat", PLANE, (2, 4, 9, 9), axis=1), "9"),
    (single("Concat", PLANE, axis=4), "axis 4"),
    (single("Pad", PLANE, [1, 1]), "2 pads for 4 axes"),
    (single("Pad", PLANE, [0] * 8, mode="mirror"), "'mirror'"),
    (single("Pad", PLANE, [0, 0, -5, 0] * 2), "crop"),
    (single("Reshape", PLANE, [7, -1]), "7x"),
    (single("Reshape", PLANE, [-1, -1]), "negative"),
    (single("Squeeze", PLANE, [1]), "not 1"),
    (single("Unsqueeze", PLANE, [1, 1]), "twice"),
    (single("Resize", PLANE, None, DOUBLE, mode="cubic", dynamic=DYNAMIC), "static sizes"),
    (single("Cast", PLANE, to=TensorProto.UINT64), "uint64"),
    (single("ReduceProd", PLANE), "not constant"),
    (single("Resize", PLANE, None, None, [2, 4, 3, 3], dynamic=DYNAMIC), "--shape"),
    (single("Resize", PLANE, None, DOUBLE, [2, 4, 9, 9]), "either scales or sizes"),
    (single("Resize", PLANE, None, floats([1, 1, 0, 1])), "scale"),
    (
        single("Resize", PLANE, None, DOUBLE, coordinate_transformation_mode="tf_crop_and_resize"),
        "input 1 is missing",
    ),
    (single("LayerNormalization", (2, 1, 5), (3, 5)), "larger than the first"),
    (single("RMSNormalization", PLANE, (10,), opset=23, dynamic=(3,)), "--shape"),
    (single("Einsum", (3, 3), equation="ij->ii"), "repeats a letter"),
    (single("Einsum", (3, 3), equation="ijk->i"), "not of rank 2"),
    (single("Einsum", (3, 3), equation="ij->k"), "no input has"),
    (single("Einsum", (2, 3), (3, 2), equation="ij,ij->"), "differ in size"),
    (single("Dropout", PLANE, floats(0.5), True), "training mode"),
    (single("BatchNormalization", PLANE, *[(4,)] * 4, spatial=0, opset=7), "spatial"),
    (single("InstanceNormalization", PLANE, (3,), (3,)), "channels"),
    (single("InstanceNormalization", (2, 4), (4,), (4,)), "rank"),
    (single("InstanceNormalization", PLANE, (4,), (4,), epsilon=-0.5), "epsilon"),
    (single("InstanceNormalization", PLANE, (4,), (4,), epsilon=np.nan), "epsilon"),
]


@pytest.mark.parametrize(("graph", "cause"), REFUSED, ids=case_name)
def test_refuses_near_miss(normc, graph, cause):
    normc.refuses_model(graph.model(), f"node '{graph.nodes[-1].name}'", cause)


def test_indices_of_a_maximum(normc):
    graph = single(
        "MaxPool", PLANE, kernel_shape=[3, 2], pads=[1] * 4, dilations=[2, 1], strides=[1, 2]
    )
    graph.nodes[0].output.append("indices")
    normc.check(graph, limit=0)


def test_refuses_shapes_that_depend_on_data(normc):
    graph = Graph()
    graph.op("Resize", graph.input(PLANE), None, graph.input(DOUBLE))
    normc.refuses_model(graph.model(), "Resize0", "scales", "depends on the model's input")


def test_refuses_old_opsets(normc):
    normc.refuses_model(single("Relu", PLANE, opset=6).model(), "opset 6")


@pytest.mark.parametrize("opset", [NEWEST_OPSET + 1, 99])
def test_refuses_an_op_that_is_newer_than_its_rule(normc, opset):
    model = single("Relu", PLANE, opset=opset).model()
    normc.refuses_model(model, "node 'Relu0'", f"opset {opset}", f"up to {NEWEST_OPSET}")
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx", 17))
    normc.refuses_model(model, f"opset {opset}")


def test_refuses_an_op_without_an_opset(normc):
    model = single("Softmax", PLANE).model()
    model.opset_import[0].domain = "trt.plugins"
    normc.refuses_model(model, "node 'Softmax0'", "no opset")


def test_lists_every_unsupported_op_at_once(normc):
    graph = Graph()
    graph.op("Det", graph.op("Relu", graph.op("NonZero", graph.op("Det", graph.input(PLANE)))))
    normc.refuses_model(graph.model(), "Det (node 'Det0' and 1 more)", "NonZero (node 'NonZero1')")

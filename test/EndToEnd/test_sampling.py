"""Resizing, sampling and attention in the modes that ONNX's packaged tests are too old for."""

import numpy as np
import pytest
from command import OP_ERROR, assert_close, everywhere, ops
from graphs import Graph, case_name, floats, random_boxes, single
from onnx.reference import ReferenceEvaluator

PICTURE = (2, 3, 9, 11)


def resized(sizes, **attributes):
    return single("Resize", PICTURE, None, None, sizes, opset=19, **attributes)


def sampled(shape, **attributes):
    graph = Graph(20)
    graph.op(
        "GridSample",
        graph.input(shape),
        graph.input((2, *[4] * (len(shape) - 2), len(shape) - 2)),
        **attributes,
    )
    return graph


def aligned(**attributes):
    graph, boxes = Graph(16), random_boxes(12, 2, 40)[3:]
    operands = (
        graph.input(PICTURE),
        graph.input(boxes[:, 1:].copy()),
        graph.input(boxes[:, 0].astype(np.int64)),
    )
    graph.op(
        "RoiAlign", *operands, output_height=2, output_width=3, spatial_scale=0.25, **attributes
    )
    return graph


@pytest.mark.parametrize(
    "graph",
    [
        resized([2, 3, 4, 5], mode="linear", antialias=1),
        resized([2, 3, 4, 20], mode="cubic", antialias=1, exclude_outside=1, cubic_coeff_a=-0.5),
        resized([5, 20], mode="linear", axes=[3, 2], keep_aspect_ratio_policy="not_larger"),
        resized([5, 5], axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
        resized([2, 7, 9, 4]),
        single(
            "Resize",
            PICTURE,
            None,
            floats([1, 1, 0.6, 1.7]),
            opset=19,
            mode="linear",
            coordinate_transformation_mode="half_pixel_symmetric",
        ),
        single("Resize", (4, 5), None, floats([2, 1.5]), mode="linear"),
        sampled(PICTURE, mode="cubic", padding_mode="reflection", align_corners=1),
        sampled((2, 3, 4, 5, 6), padding_mode="border"),
        sampled((2, 3, 4, 5, 6), mode="nearest", padding_mode="reflection"),
        aligned(),
        aligned(sampling_ratio=2, mode="max", coordinate_transformation_mode="output_half_pixel"),
        single(
            "ScatterElements", (3, 4), [[1, 1], [1, -1]], (2, 2), opset=18, axis=1, reduction="max"
        ),
        single(
            "QuantizeLinear",
            (2, 7),
            floats([[0.1, 0.2, 0.05]] * 2),
            np.int16([[1, 2, 3]] * 2),
            opset=21,
            block_size=3,
        ),
    ],
    ids=case_name,
)
@everywhere
def test_mode(normc, target, graph):
    normc.check(graph, targets=[target])


@everywhere
@pytest.mark.parametrize(
    ("shapes", "attributes"),
    [
        ([(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 6), (5, 7)], {"scale": 0.3}),
        ([(2, 5, 16)] * 3, {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1}),
    ],
)
def test_attention_is_one_call(normc, target, shapes, attributes):
    graph = Graph(23)
    graph.op("Attention", *map(graph.input, shapes), **attributes)
    model = graph.model()
    expected = ReferenceEvaluator(model).run(
        None, {f"x{at}": x for at, x in enumerate(graph.inputs)}
    )
    for precision, limit in ("f32", OP_ERROR), ("f16", 2e-3):
        assert_close(
            normc.run(model, graph.inputs, target, "--precision", precision), expected, limit
        )
    assert not {"matmul", "softmax"} & set(ops(normc.steps(model)))

"""Random graphs meet the passes in combinations that nobody thought of."""

import numpy as np
import pytest
from command import CPU_TARGETS, NETWORK_ERROR, assert_close
from graphs import Graph, floats

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

CHANNELS = st.sampled_from([1, 3, 8, 12, 32, 33])


class Grower:
    """Each `add_` method gives a new value and its shape, from `x` and any earlier value."""

    def __init__(self, draw):
        self.draw, self.graph = draw, Graph(21)
        self.axes = draw(st.integers(1, 3))
        spatial = [draw(st.integers(5, 9)) for _ in range(self.axes)]
        shape = (draw(st.integers(1, 2)), draw(CHANNELS), *spatial)
        dynamic = draw(st.sets(st.sampled_from([0, *range(2, len(shape))])))
        self.shapes = {self.graph.input(shape, dynamic=dynamic): shape}

    def choose(self, *options):
        return self.draw(st.sampled_from(options))

    def grow(self):
        x = self.choose(*list(self.shapes)[:-4:-1])
        add = getattr(self, self.choose(*(name for name in dir(self) if name.startswith("add_"))))
        y, shape = add(x, *self.shapes[x])
        self.shapes[y] = tuple(shape)

    def add_activation(self, x, *shape):
        kind = self.choose("Relu", "LeakyRelu", "HardSwish", "Tanh", "Sigmoid")
        return self.graph.op(kind, x), shape

    def add_norm(self, x, *shape):
        groups = self.choose(*(n for n in (shape[1], 1, 4) if shape[1] % n == 0))
        parameters = self.graph.random(2, shape[1])
        # A large epsilon keeps a nearly constant channel from amplifying rounding errors.
        y = self.graph.op("GroupNormalization", x, *parameters, num_groups=groups, epsilon=0.1)
        return y, shape

    def add_convolution(self, x, batch, channels, *spatial):
        outputs, taps = self.draw(CHANNELS), self.choose(1, 3)
        weights = self.graph.random(outputs, channels, *[taps] * self.axes)
        weights /= np.sqrt(weights[0].size)
        bias = self.choose(None, self.graph.random(outputs))
        y = self.graph.op("Conv", x, weights, bias, pads=[taps // 2] * 2 * self.axes)
        return y, (batch, outputs, *spatial)

    def add_binary(self, x, *shape):
        per_channel = self.graph.random(shape[1], *[1] * self.axes)
        peers = [name for name, other in self.shapes.items() if other == shape]
        operands = self.draw(st.permutations([x, self.choose(*peers, per_channel)]))
        return self.graph.op(self.choose("Add", "Mul"), *operands), shape

    def add_concat(self, x, batch, channels, *spatial):
        peer = self.choose(*self.shapes)
        y = self.graph.op("Concat", x, peer, axis=1)
        return y, (batch, channels + self.shapes[peer][1], *spatial)

    def add_pad_and_pool(self, x, *shape):
        mode = self.choose("constant", "reflect", "edge")
        padded = self.graph.op("Pad", x, ([0, 0] + [1] * self.axes) * 2, mode=mode)
        kind = self.choose("MaxPool", "AveragePool")
        return self.graph.op(kind, padded, kernel_shape=[3] * self.axes), shape

    def add_up_and_down(self, x, *shape):
        twos = [2] * self.axes
        if self.choose(False, True):
            up = self.graph.op("Resize", x, None, floats([1, 1, *twos]), mode="linear")
        else:
            weights = self.graph.random(shape[1], shape[1], *twos) / floats(np.sqrt(shape[1]))
            up = self.graph.op("ConvTranspose", x, weights, strides=twos)
        return self.graph.op("MaxPool", up, kernel_shape=twos, strides=twos), shape

    def add_reshapes(self, x, *shape):
        flat = self.graph.op("Relu", self.graph.op("Reshape", x, [0, -1]))
        return self.graph.op("Reshape", flat, self.graph.op("Shape", x)), shape


@pytest.mark.long
@hypothesis.settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
@hypothesis.given(data=st.data())
def test_random_graph_equals_onnxruntime(normc, data):
    grower = Grower(data.draw)
    for _ in range(data.draw(st.integers(4, 14))):
        grower.grow()
    *earlier, last = grower.shapes
    outputs = [last, *data.draw(st.lists(st.sampled_from(earlier), max_size=2, unique=True))]
    graph = grower.graph
    model, expected = graph.model(*outputs), graph.expected(*outputs)
    for target in CPU_TARGETS:
        assert_close(normc.run(model, graph.inputs, target), expected, 1e-4)
    results = normc.run(model, graph.inputs, "cuda-plan", "--precision", "f16")
    assert_close(results, expected, NETWORK_ERROR["f16"])

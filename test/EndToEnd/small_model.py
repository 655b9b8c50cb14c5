"""The model that the tests of commands and files share."""

import numpy as np
from command import assert_close
from graphs import Graph

SHAPE = (1, 3, 8, 10)
FILES = ("-i", "x.npy", "-o", "y.npy")
CPU = ("--device", "cpu")


def block(dynamic=()):
    graph = Graph()
    x = graph.op("Conv", graph.input(SHAPE, dynamic=dynamic), graph.random(8, 3, 3, 3))
    graph.op("Conv", graph.op("Relu", graph.norm(x, 8)), graph.random(2, 8, 1, 1))
    return graph


def assert_runs(normc, model, graph, **environment):
    normc("run", model, *CPU, *FILES, **environment)
    assert_close([np.load("y.npy")], graph.expected())

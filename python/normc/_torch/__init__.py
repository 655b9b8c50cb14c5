"""PyTorch modules and graphs, compiled by way of ONNX."""

from normc._torch.stand_in import StandIn, compile_module

__all__ = ["StandIn", "compile_module"]

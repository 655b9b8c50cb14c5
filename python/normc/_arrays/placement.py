"""Where a call's arrays are, and whether the model can read them there."""

from collections.abc import Sequence

from normc._runtime import Error
from normc._session import Session


def check_places(session: Session, places: Sequence[str]) -> None:
    """All must be on the model's device, or all on the CPU."""
    for port, place in zip(session.inputs, places, strict=True):
        if place not in ("cpu", session.device.name):
            advice = f"; model.to({place!r}) runs there" if place.startswith("cuda") else ""
            raise Error(
                f"input {port.name!r} is on {place} "
                f"but the model is on {session.device.name}{advice}"
            )
        if place != places[0]:
            raise Error(
                f"input {session.inputs[0].name!r} is on {places[0]} "
                f"but input {port.name!r} is on {place}"
            )


def refuse_capture() -> Error:
    return Error(
        "a model cannot be prepared while a CUDA graph is being captured; "
        "call it once with these shapes beforehand"
    )

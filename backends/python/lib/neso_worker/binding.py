"""Matching a config's tensors with those of a model file, which has few names or none."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .errors import TritonModelException
from .tensor import TYPE_NAMES, Tensor

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence


def input_names(config: dict[str, Any]) -> list[str]:
    """Returns the inputs that a request can bring, those that the server adds included."""
    sequences = config.get("sequence_batching", {})
    return [
        *(entry["name"] for entry in config["input"]),
        *(entry["name"] for entry in sequences.get("control_input", ())),
        *(entry["input_name"] for entry in sequences.get("state", ())),
        *(name for entry in config["batch_input"] for name in entry["target_name"]),
    ]


def output_types(config: dict[str, Any]) -> dict[str, str]:
    """Returns the type of each output that the model must compute, states included."""
    if not config["input"] or not config["output"]:
        raise TritonModelException("config.pbtxt must list the inputs and outputs, since the model's file does not")
    states = config.get("sequence_batching", {}).get("state", ())
    return {
        **{entry["name"]: entry["data_type"] for entry in config["output"]},
        **{s["output_name"]: s["data_type"] for s in states},
    }


def positions(kind: str, names: Collection[str], known: Sequence[Collection[str]]) -> dict[str, int]:
    """Returns each name's place among the model's tensors, of which known holds the names, if any.

    As in Triton, the first rule that fits every name applies: the model's own names, NAME__INDEX, the config's order.
    """
    own = {name: i for i, aliases in enumerate(known) for name in aliases}
    indexes = {name: name.rpartition("__")[2] if "__" in name else "" for name in names}
    if all(name in own for name in names):
        found = {name: own[name] for name in names}
    elif all(index.isdecimal() for index in indexes.values()):
        found = {name: int(index) for name, index in indexes.items()}
    else:
        found = {name: i for i, name in enumerate(names)}
    for name, i in found.items():
        if i >= len(known):
            raise TritonModelException(f"'{name}' would be {kind} {i}, counting from 0, but the model has only {len(known)}")
    if len(set(found.values())) < len(found):
        raise TritonModelException(f"two of {list(names)} name the same {kind}")
    return found


def check_types(outputs: list[Tensor], types: dict[str, str]) -> list[Tensor]:
    for tensor in outputs:
        if (actual := TYPE_NAMES[tensor.triton_dtype()]) != (configured := types[tensor.name()]):
            raise TritonModelException(f"output '{tensor.name()}' is {actual}, but the config says {configured}")
    return outputs

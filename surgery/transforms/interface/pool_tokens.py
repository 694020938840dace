"""A vector for each token becomes one for the whole text."""

from typing import Literal

import numpy as np

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Change, Converted, Renamed
from surgery.core.contract.steps import transform
from surgery.core.graph import Array, Tensor, is_float
from surgery.core.program import Port, Program
from surgery.rewrite import Builder, adapt_output
from surgery.rewrite.blocks import indicator, widened
from surgery.rewrite.known import dtype_of
from surgery.transforms.interface.rename import require_free

TOKEN_AXIS = 1
LEAST_LENGTH = 1e-12  # as in PyTorch's `normalize`


@transform("pool_tokens")
class PoolTokens:
    """Turn an encoder's vectors, one for each token, into one embedding of the whole text.

    The defaults are what sentence-transformers does after MiniLM, MPNet and E5: the mean over the
    tokens that the mask keeps, scaled to length 1. The dot product of two embeddings is then their
    cosine. A text whose mask is all zeros gets zeros.

    Options:
        output: The output that holds [batch, tokens, features]. By default, the only such one.
        mask: The input that is 0 for padding. By default, the one with `mask` in its name; without
            one, every token counts.
        method: `first` takes the first token alone, as models trained on `[CLS]` need.
        normalise: Scale the embedding to length 1.
        name: The new output, which replaces the old one.
    """

    output: str | None = None
    mask: str | None = None
    method: Literal["mean", "first"] = "mean"
    normalise: bool = True
    name: str = "embedding"

    def apply(self, program: Program) -> list[Change]:
        vectors = self._find_vectors(program)
        old_name = vectors.name
        mask = self._find_mask(program, vectors) if self.method == "mean" else None
        if self.name != old_name:
            require_free(program, self.name)
        adapt_output(program, vectors, lambda b, x: self._build(b, x, mask)).name = self.name
        reads = {old_name: [mask.name]} if mask else {}
        return [
            Converted(outputs={old_name: self._compute}, reads=reads),
            Renamed({old_name: self.name}),
        ]

    def _find_vectors(self, program: Program) -> Tensor:
        named = [program.find_output(self.output)] if self.output else program.outputs
        fitting = [tensor for tensor in named if tensor.rank == 3 and is_float(tensor.dtype)]
        if not fitting:
            ports = ", ".join(str(Port.of(tensor)) for tensor in named)
            raise SurgeryError(
                f"there are no floats of [batch, tokens, features] in {ports}",
                "export the model for feature extraction, or add that tensor with expose_tensors",
            )
        if len(fitting) > 1:
            names = listing(tensor.name for tensor in fitting)
            raise SurgeryError(f"{names} all have three axes", "name one with `output`")
        if program.half_with(fitting[0]) is not program:
            raise SurgeryError("the tail computes that output", "put this step before split_tail")
        return fitting[0]

    def _find_mask(self, program: Program, vectors: Tensor) -> Tensor | None:
        masks = [tensor for tensor in program.inputs if "mask" in tensor.name.lower()]
        masks = [program.find_input(self.mask)] if self.mask else masks
        if not masks:
            program.notes.append("no input is called a mask, so every token counts in the mean")
            return None
        if len(masks) > 1:
            names = listing(tensor.name for tensor in masks)
            raise SurgeryError(f"{names} could each be the mask", "name one with `mask`")
        (mask,) = masks
        sizes = zip(mask.shape or (), vectors.shape or (), strict=False)
        clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
        if mask.rank != 2 or clash or mask not in program.graph.inputs:
            raise SurgeryError(
                f"{Port.of(mask)} has no entry for each token of {Port.of(vectors)}",
                "name an input of [batch, tokens] with `mask`",
            )
        return mask

    def _build(self, b: Builder, vectors: Tensor, mask: Tensor | None) -> Tensor:
        x = widened(b, vectors)
        if self.method == "first":
            pooled = b.squeeze(b.slice(x, TOKEN_AXIS, 0, 1), [TOKEN_AXIS])
        elif mask is None:
            pooled = b.reduce("ReduceMean", x, [TOKEN_AXIS], keepdims=False)
        else:
            kept = indicator(b, "Greater", b.cast(mask, np.float32), 0, dtype_of(x))
            count = b.op("Max", b.reduce("ReduceSum", kept, [TOKEN_AXIS], keepdims=True), 1)
            weighted = b.op("Mul", x, b.unsqueeze(b.op("Div", kept, count), [2]))
            pooled = b.reduce("ReduceSum", weighted, [TOKEN_AXIS], keepdims=False)
        if self.normalise:
            length = b.reduce("ReduceL2", pooled, [1], keepdims=True)
            pooled = b.op("Div", pooled, b.op("Max", length, LEAST_LENGTH))
        return b.cast(pooled, dtype_of(vectors))

    def _compute(self, vectors: Array, mask: Array | None = None) -> Array:
        x = vectors.astype(np.float64)
        with np.errstate(all="ignore"):
            if self.method == "first":
                pooled = x[:, 0]
            else:
                kept = np.ones((*x.shape[:2], 1)) if mask is None else (mask > 0)[..., None]
                pooled = (x * kept).sum(TOKEN_AXIS) / np.maximum(kept.sum(TOKEN_AXIS), 1)
            if self.normalise:
                pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), LEAST_LENGTH)
            return np.asarray(pooled, vectors.dtype)

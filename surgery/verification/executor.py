"""The oracle of a model on disk: it drives the files as a host would."""

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from surgery.core.base.errors import NativeError, NativeHang
from surgery.core.base.runtime import Session
from surgery.core.contract.bundle import Bundle
from surgery.core.contract.changes import Trace
from surgery.core.files.load import load
from surgery.core.files.save import save
from surgery.core.graph import Array, Variable, redirect, upstream
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.program import Program, StateWire
from surgery.verification.arithmetic import add_jitter, compute_in_real_halves, has_halves
from surgery.verification.branches import UNFORCED, branch_key, make_forcible
from surgery.verification.budget import refuse_huge_tensors, time_limit
from surgery.verification.decisions import decide_on_inputs
from surgery.verification.draws import draw_keys, make_pool, share_draws
from surgery.verification.sampling import complete_feeds
from surgery.verification.sizes import bind_sizes, first_state_shape
from surgery.verification.stand_ins import stand_in_for_plugins
from surgery.verification.time_major import make_time_major
from surgery.verification.votes import settle_even_votes


@dataclass(frozen=True)
class Variant:
    """How a model is edited before it runs, to learn what rounding can do to its answers."""

    cut: tuple[str, ...] = ()  # see `decide_on_inputs`
    jitter: float = 0.0  # see `add_jitter`
    spared: frozenset[str] = frozenset()  # the nodes that get no jitter
    settles_votes: bool = False  # see `settle_even_votes`


AS_IT_IS = Variant()


class Executor:
    """An `Oracle`. With `strict`, each file has to load and run exactly as it is written.

    An original is not held to that: one that onnxruntime refuses runs from a tidied copy.
    """

    def __init__(self, bundle: Bundle, *, strict: bool, variant: Variant = AS_IT_IS) -> None:
        self.bundle = bundle
        self.files = [ModelFile(bundle.model, strict, variant)]
        if bundle.tail:
            self.files.append(ModelFile(bundle.tail, strict, replace(variant, cut=())))
        self.program = self.files[0].program
        self.program.state = list(bundle.state)
        self.program.internal_outputs = set(bundle.internal_outputs)
        self.program.tail = self.files[1].program if bundle.tail else None
        self._variants: dict[Variant, Executor] = {}

    def __call__(self, feeds: Trace, wanted: Sequence[str]) -> Trace:
        """State starts at its initial value, unless the feeds give another."""
        results: Trace = []
        state = {w.input: self._initial(w, feeds[0]) for w in self.bundle.state if feeds}
        for call in feeds:
            values = self._step(state | call, [*wanted, *(w.output for w in self.bundle.state)])
            state = {wire.input: values[wire.output] for wire in self.bundle.state}
            results.append({name: values[name] for name in wanted})
        return results

    def loads(self) -> bool:
        """If onnxruntime does not take the model, no input can help."""
        try:
            self.files[0].load()
        except NativeError:
            return False
        return True

    def variant(self, variant: Variant) -> "Executor":
        if variant == AS_IT_IS:
            return self
        if variant not in self._variants:
            self._variants[variant] = Executor(self.bundle, strict=False, variant=variant)
        return self._variants[variant]

    def has_tensor(self, name: str) -> bool:
        return any(name in file.tensors for file in self.files)

    def _step(self, feeds: dict[str, Array], wanted: Sequence[str]) -> dict[str, Array]:
        model, *tails = self.files
        if not tails:
            return model.run(feeds, wanted)
        crossing = [name for name in tails[0].inputs if name in model.outputs]
        values = model.run(feeds, [*crossing, *(name for name in wanted if name in model.tensors)])
        crossed = {name: values[name] for name in crossing}
        rest = [name for name in wanted if name not in values]
        return values | tails[0].run(feeds | crossed, rest) if rest else values

    def _initial(self, wire: StateWire, feeds: Mapping[str, Array]) -> Array:
        tensor = self.files[0].tensors[wire.input]
        sizes = bind_sizes(self.program.graph.inputs, feeds)
        initial = 0 if wire.initial is None else wire.initial
        return np.full(first_state_shape(wire, tensor, sizes), initial, tensor.dtype)

    def close(self) -> None:
        """Free the runtime's memory. The executor still works afterwards."""
        for file in self.files:
            file.close()
        for other in self._variants.values():
            other.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ModelFile:
    """One ONNX file. It runs as it is, unless draws or inner tensors call for an edited copy."""

    def __init__(self, path: Path, strict: bool, variant: Variant) -> None:
        self.path = path
        self.program = load(path)
        self.program.inline_functions()
        self.doubles = decide_on_inputs(self.program, variant.cut) if variant.cut else {}
        graph = self.program.graph
        self.inputs = [tensor.name for tensor in graph.inputs]
        self.outputs = [tensor.name for tensor in graph.outputs]
        self.tensors = {tensor.name: tensor for tensor in graph.own_tensors()}
        self.draws = draw_keys(self.program)
        self.stood_in: set[str] = set()  # the nodes that ran as our own reading of them
        self._variant = variant
        self._runs_from_a_copy = variant != AS_IT_IS or bool(self.draws) or has_halves(self.program)
        self._branches = {branch_key(node) for node in self.program.nodes("If")}
        # onnxruntime lacks the batch-first recurrent layers, so they always run from a copy.
        recurrent = self.program.nodes(*RECURRENT_LAYERS)
        self._strict = strict and not any(node.attrs.get("layout") for node in recurrent)
        self._has_loaded = False
        self._sessions: dict[object, tuple[Session, list[str]]] = {}
        self._resources = contextlib.ExitStack()

    def run(self, feeds: Mapping[str, Array], wanted: Sequence[str]) -> dict[str, Array]:
        wanted = list(dict.fromkeys(wanted))
        if missing := [name for name in wanted if name not in self.tensors]:
            raise NativeError(f'it has no output "{missing[0]}"')
        feeds = complete_feeds(self.program, feeds)
        feeds |= {k: make_pool(k, normal) for k, normal in self.draws.items() if k not in feeds}
        fed = {n: v for n, v in feeds.items() if n in self.tensors and n not in self.inputs}
        forced = not self._branches.isdisjoint(feeds)
        if self._runs_from_a_copy or fed or forced or not set(wanted) <= set(self.outputs):
            if self._strict:
                self.load()
        else:
            try:
                return self._as_written().run({name: feeds[name] for name in self.inputs}, wanted)
            except NativeError as error:
                if self._strict or isinstance(error, NativeHang) or self._loads():
                    raise
        if forced:
            feeds = dict.fromkeys(self._branches, UNFORCED) | feeds
        session, inputs = self._edited(fed, wanted, forced)
        return session.run({name: feeds[name] for name in inputs}, wanted)

    def load(self) -> None:
        """Raise unless onnxruntime takes the file as it is written."""
        if not self._has_loaded:
            self._as_written().load()
            self._has_loaded = True

    def _loads(self) -> bool:
        try:
            self.load()
        except NativeError:
            self._runs_from_a_copy = True
        return self._has_loaded

    def close(self) -> None:
        self._sessions.clear()
        self._resources.close()

    def _as_written(self) -> Session:
        if None not in self._sessions:
            self._sessions[None] = self._open(self.path), self.inputs
        return self._sessions[None][0]

    def _edited(
        self, fed: Mapping[str, Array], wanted: Sequence[str], forced: bool
    ) -> tuple[Session, list[str]]:
        key = frozenset(fed), frozenset(wanted), forced
        if key not in self._sessions:
            program = self.program.copy()
            if forced:
                make_forcible(program)
            _probe(program, fed, wanted, self._variant)
            self.stood_in |= stand_in_for_plugins(program)
            folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="surgery-"))
            path = save(program, Path(folder, "probe.onnx"))[0]
            self._sessions[key] = self._open(path), [t.name for t in program.graph.inputs]
        return self._sessions[key]

    def _open(self, path: Path) -> Session:
        refuse_huge_tensors(self.program)
        # A result gets longer, so that a busy machine never makes a sound one differ.
        timeout = time_limit(self.program) * (4 if self._strict else 1)
        return self._resources.enter_context(contextlib.closing(Session(path, timeout)))


def _probe(
    program: Program, fed: Mapping[str, Array], wanted: Sequence[str], variant: Variant
) -> None:
    """Make `fed` inputs and `wanted` the outputs, and share the random draws."""
    program.state, program.tail = [], None
    graph = program.graph
    tensors = {tensor.name: tensor for tensor in graph.all_tensors()}
    for name, value in fed.items():
        computed, tensors[name] = tensors[name], Variable(name, value.dtype)
        computed.name = program.tensor_names.fresh(name)
        redirect(computed, tensors[name])
        graph.inputs.append(tensors[name])
    graph.outputs = [tensors[name] for name in wanted]
    for tensor in tensors.values():
        tensor.declared = None
    share_draws(program)
    make_time_major(program)
    if variant.settles_votes:
        settle_even_votes(program)
    if variant.jitter:
        add_jitter(program, variant.jitter, variant.spared)
    else:
        compute_in_real_halves(program)
    _, needed = upstream(graph.outputs)
    graph.inputs = [tensor for tensor in graph.inputs if tensor in needed]
    program.tidy()

"""`--emit sentis-asset`."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surgery.core.analysis.assets import asset_bytes, quantisable_tensors
from surgery.core.base.errors import NativeError, SurgeryError
from surgery.core.base.text import size
from surgery.core.contract.accuracy import Accuracy
from surgery.core.contract.bundle import write_bundle
from surgery.core.contract.emitters import Emission, emitter
from surgery.core.graph.ops import PRODUCTS
from surgery.emit.csharp.engines import Engine
from surgery.emit.sentis_asset.rounding import Storage, as_quantised
from surgery.emit.shared.naming import Scope, pascal, quoted, words_of
from surgery.emit.shared.printing import fill, write_source
from surgery.transforms.optimise.balance_weights import is_unbalanced
from surgery.verification.approximation import measure
from surgery.verification.executor import Executor


@dataclass(frozen=True)
class AssetOptions:
    weights: Storage = "uint8"


@emitter("sentis-asset", AssetOptions)
def emit_sentis_asset(emission: Emission) -> dict[str, Any]:
    """An Editor script that saves the model as a smaller asset, with Sentis's own quantiser.

    The verdict is `approximate`, with the error that those weights will give.

    Options:
        weights: `uint8` for a quarter of the size, or `float16` for half.
    """
    program, model = emission.program, emission.model
    storage = emission.options_of(AssetOptions).weights
    engine = Engine(emission.csharp_engine or "sentis")
    if engine.is_barracuda or emission.is_whole_model or emission.tflite_interpreter:
        raise SurgeryError("only Sentis has this quantiser", "use a Sentis target, or leave it out")
    if not (narrowed := quantisable_tensors(program)):
        raise SurgeryError(
            "Sentis quantises the floats of dense layers, convolutions and tables; there are none",
            "leave out --emit sentis-asset",
        )
    asset = f"{model.stem}.{storage}.sentis"
    emission.accuracy.append(_measure(emission, storage, asset))
    if storage == "uint8" and any(map(is_unbalanced, program.nodes(*PRODUCTS))):
        program.notes.append("the step balance_weights would lower the error of uint8 weights")
    taken = {path.stem for path in model.parent.glob("*.cs")}
    name = Scope(pascal, taken).claim([*words_of(model.stem, "model"), "quantiser"])
    script = fill(
        "quantiser.cs.in",
        name=name,
        engine=engine.namespace,
        title=quoted(model.name),
        model=json.dumps(model.name),
        asset=json.dumps(asset),
        storage=storage,
        type=storage.capitalize(),
    )
    write_source(model.with_name(f"{name}.cs"), script)
    nbytes = asset_bytes(program, engine.version, set(narrowed), np.dtype(storage).itemsize)
    program.notes.append(
        f"in Unity, Assets > onnx-surgery > {name} writes {asset}, of about {size(nbytes)}"
    )
    return {"files": [f"{name}.cs"], "asset": asset, "weights": storage, "bytes": nbytes}


def _measure(emission: Emission, storage: Storage, asset: str) -> Accuracy:
    emission.progress(f"measuring the error of {storage} weights")
    obstacle = "the model runs on no made-up inputs"
    with tempfile.TemporaryDirectory(prefix="surgery-") as folder:
        rounded = write_bundle(as_quantised(emission.program, storage), Path(folder, "lossy.onnx"))
        with (
            Executor(emission.bundle, strict=False) as exact,
            Executor(rounded, strict=False) as lossy,
        ):
            try:
                if (examples := emission.examples()).runs:
                    form = f"Sentis's {storage} weights"
                    return measure(exact.program, exact, lossy, examples, form, asset)
            except NativeError as error:
                obstacle = error.message
    raise SurgeryError(
        f"the error of {storage} weights cannot be measured: {obstacle}",
        "pass real inputs with --inputs SAMPLE.npz",
    )

"""What makes one of Unity's imported assets larger or slower than its file suggests."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.core.analysis.assets import BYTES_OF_AN_ENTRY, transposing_layers
from surgery.core.base.text import size
from surgery.core.graph import Constant
from surgery.core.graph.ops import PRODUCTS
from surgery.core.program import Program
from surgery.transforms.lower.float_activations import FloatActivations, rounding_nodes
from surgery.transforms.optimise.balance_weights import BalanceWeights, is_unbalanced
from surgery.transforms.optimise.share_embeddings import ShareEmbeddings, tied_embeddings
from surgery.transforms.optimise.transpose_weights import TransposeWeights, copied_weights

SIMULATED_ROUNDING = "simulated-rounding"
UNBALANCED_WEIGHTS = "unbalanced-weights"
LEAST_WORTH_SAYING = 100_000  # bytes of the asset


@rule("widened-weights", severity="warning")
def widened_weights(program: Program, target: Target) -> Iterator[Finding]:
    """The importer widens float16 and int8 weights to 32 bits, so they save nothing in a build.

    In Sentis, what shrinks a build is its own quantiser: `--emit sentis-asset` writes the script.
    """
    constants = (t for t in program.graph.all_tensors() if isinstance(t, Constant))
    narrow = [t for t in constants if t.dtype.itemsize < BYTES_OF_AN_ENTRY and t.dtype != bool]
    in_file = sum(tensor.nbytes for tensor in narrow)
    imported = sum(tensor.size or 0 for tensor in narrow) * BYTES_OF_AN_ENTRY
    if imported - in_file >= LEAST_WORTH_SAYING:
        dtypes = " and ".join(sorted({tensor.dtype.name for tensor in narrow}))
        message = f"{size(in_file)} of {dtypes} weights become {size(imported)} when imported"
        help = "start from the float32 model, which is more exact and imports no larger"
        if (target.csharp_engine or "").startswith("sentis"):
            help += "; for a smaller build, add --emit sentis-asset"
        yield Finding(None, message, help=help)


@rule(SIMULATED_ROUNDING, severity="warning")
def simulated_rounding(program: Program, target: Target) -> Iterator[Finding]:
    """A dynamically quantised model rounds its activations, which the importer can only imitate.

    That takes several times the layers, and is slower than the float model. With `--allow-inexact`,
    `fix` drops the rounding and measures the difference.
    """
    if not target.accepts("DynamicQuantizeLinear") and (nodes := rounding_nodes(program)):
        effect = "activations are no longer rounded, so the outputs move a little"
        fix = Fix(FloatActivations(), safety="inexact", phase=Phase.PIN, effect=effect)
        others = f", like {len(nodes) - 1} more," if nodes[1:] else ""
        message = (
            f"{nodes[0]}{others} rounds activations, which only costs time without int8 kernels"
        )
        yield Finding(None, message, fix)


@rule("tied-embedding", severity="warning")
def tied_embedding(program: Program, target: Target) -> Iterator[Finding]:
    """The table of tokens is also the last layer's weights, and the importer stores it twice."""
    for table, products in tied_embeddings(program):
        waste = (table.size or 0) * BYTES_OF_AN_ENTRY
        is_shared = all(n.inputs[1] is table for n in products) and not transposing_layers(table)
        if waste >= LEAST_WORTH_SAYING and not is_shared:
            message = f"is stored again for {products[0]}, which takes {size(waste)}"
            yield Finding(table, message, Fix(ShareEmbeddings(), phase=Phase.FOLD))


@rule("copied-weights", severity="warning")
def copies_of_weights(program: Program, target: Target) -> Iterator[Finding]:
    """Several Gemms transpose one matrix, and the importer stores a copy for each of them."""
    shared = copied_weights(program)
    entries = sum((t.size or 0) * (len(transposing_layers(t)) - 1) for t in shared)
    if (waste := entries * BYTES_OF_AN_ENTRY) >= LEAST_WORTH_SAYING:
        message = f"copies of weights that layers share add {size(waste)} when imported"
        yield Finding(None, message, TransposeWeights())


@rule(UNBALANCED_WEIGHTS, severity="warning")
def unbalanced_weights(
    program: Program, target: Target, *, quantised: bool = False
) -> Iterator[Finding]:
    """A few large weights of a dense layer leave the others no digits in Sentis's uint8.

    It is reported only by `fix` with `--emit sentis-asset`, which repairs it.
    """
    for node in filter(is_unbalanced, program.nodes(*PRODUCTS) if quantised else ()):
        message = "has a few weights that dwarf the others"
        yield Finding(node, message, BalanceWeights((node.name,)))

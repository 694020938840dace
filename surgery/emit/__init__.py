"""Files that go beside a written model: host code that drives it, and `.tflite`.

To add an emitter, add a folder with an `emitter.py`. There is no list to keep:

    @emitter("rust")  # with a dataclass after the name, if it has options
    def emit_rust(emission: Emission) -> dict[str, Any]:

Its docstring is the user's help. It writes beside `emission.bundle.model`, and what it returns goes
into the manifest. All modules here are imported together, so import optional libraries late.

`lowering` turns a tail into calls of 26 kernels, with a branch for each If. A whole model has three
more kernels, and loops. Each language has the kernels as one ordinary source file in `kernels`, and
a printer that copies those that are used. Kernels work out their result's shape at run time, so
only C needs sizes (see `c`). For a whole model, `c.model` writes loops for those that are fixed.
`running` builds and runs what was printed, for the emitters and for the tests.

To let host code compute another op, add a rule to a module of `lowering`. A rule is a formula over
`Value`s, so Resize, Softmax or Tile needs no kernel of its own:

    @lowers("Softsign")
    def _softsign(op: Op) -> Value:
        return op.inputs[0] / (absolute(op.inputs[0]) + 1)

Add a line to `tests/emit/graphs.py` too. The conformance test fails while an op, a kernel or an
elementwise function is not run there.
"""

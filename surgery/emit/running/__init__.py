"""Generated code is built and run before it is handed over.

`toolchains` finds the compilers. A host drives the code of any number of models: `compiled` has
those for C and C#, and `module` the one for Python. `check` compares a host with onnxruntime, and
`limits` tells a documented limit from a fault.
"""

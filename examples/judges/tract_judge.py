"""A judge for tract: `surgery fix model.onnx --judge "python tract_judge.py" -o out`."""

import sys

import numpy as np
import onnx
import tract

model, inputs, outputs = sys.argv[1:]
names = [output.name for output in onnx.load(model).graph.output]
runnable = tract.onnx().load(model).into_model().into_runnable()
values = runnable.run(list(np.load(inputs).values()))
np.savez(outputs, **{name: value.to_numpy() for name, value in zip(names, values, strict=True)})

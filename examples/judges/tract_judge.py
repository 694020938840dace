"""A judge for tract: `surgery fix model.onnx --judge "python tract_judge.py" -o out`."""

import sys

import numpy as np
import tract

model, inputs, outputs = sys.argv[1:]
loaded = tract.onnx().load(model)
names = [loaded.output_name(index) for index in range(loaded.output_count())]
feeds = np.load(inputs)
values = loaded.into_model().into_runnable().run([feeds[name] for name in feeds])
np.savez(outputs, **{name: value.to_numpy() for name, value in zip(names, values, strict=True)})

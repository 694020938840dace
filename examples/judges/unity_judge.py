"""A judge that runs Unity in batch mode. It has not been run, as that needs a Unity licence.

Put SurgeryJudge.cs in Assets/Editor of an empty project that has com.unity.ai.inference:

    surgery fix model.onnx --judge "python unity_judge.py UNITY PROJECT" --judge-timeout 600 -o out
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

unity, project, model, inputs, outputs = sys.argv[1:]
shutil.copy(model, Path(project, "Assets", "Judged.onnx"))
tensors = [
    {"name": name, "shape": value.shape, "values": value.astype(float).ravel().tolist()}
    for name, value in np.load(inputs).items()
]
exchange = Path("exchange.json").absolute()
exchange.write_text(json.dumps({"tensors": tensors}))
options = ["-batchmode", "-quit", "-logFile", "-", "-executeMethod", "SurgeryJudge.Run"]
if status := subprocess.run([unity, *options, "-projectPath", project, exchange]).returncode:
    sys.exit(status)
answers = json.loads(exchange.read_text())["tensors"]
np.savez(outputs, **{tensor["name"]: np.array(tensor["values"]) for tensor in answers})

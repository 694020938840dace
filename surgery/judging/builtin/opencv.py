"""OpenCV's `dnn` module. With no files to judge, it prints its major version."""

import re
import sys

import cv2
import numpy as np

# Source positions, error codes and the marks of nested messages.
DECORATION = r"OpenCV\(\S+\) \S+ error: \(.*?\)|in function '.*?'|\n>"

if not sys.argv[1:]:
    print(cv2.__version__.partition(".")[0])
    sys.exit()

model, inputs, outputs = sys.argv[1:]
try:
    net = cv2.dnn.readNetFromONNX(model)
    for name, value in np.load(inputs).items():
        # Python's binding would take the last of three axes for an image's channels.
        net.setInput(cv2.Mat(value, wrap_channels=False) if value.ndim else value, name)
    names = net.getUnconnectedOutLayersNames()
    np.savez(outputs, **dict(zip(names, net.forward(names), strict=True)))
except cv2.error as error:
    sys.exit(" ".join(re.sub(DECORATION, " ", str(error)).split()))

"""onnx2tf sees nodes as n0, n1... and tensors as t0, t1... This leads back from its names."""

import re
from dataclasses import dataclass, field

LABEL = re.compile(r"(?<![a-z0-9])[nt]\d+(?![a-z0-9])")


@dataclass(frozen=True)
class Labels:
    names: dict[str, str] = field(default_factory=dict)  # the ONNX file's, by label
    layers: dict[str, str] = field(default_factory=dict)  # the node, or the one that computes it

    def readable(self, name: str) -> str:
        return LABEL.sub(lambda label: self.names.get(label[0], label[0]), name)

    def layer(self, *names: str) -> str:
        """The first node that these tensors are named after."""
        labels = (label for name in names for label in LABEL.findall(name))
        return next((self.layers[label] for label in labels if label in self.layers), "")

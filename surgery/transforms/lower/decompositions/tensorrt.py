"""TensorRT's plugins. Verification needs their forms too, so those lie in `surgery.rewrite`."""

from surgery.rewrite.efficient_nms import EFFICIENT_NMS, efficient_nms
from surgery.transforms.lower.decompositions.table import decomposition

decomposition(*EFFICIENT_NMS)(efficient_nms)

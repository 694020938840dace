"""Steps that bring nodes within the limits of TFLite's kernels."""

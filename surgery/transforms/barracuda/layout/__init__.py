"""Rebuilds a graph from the few forms that Barracuda reads as ONNX means them.

Barracuda holds every tensor as float32 with its channels last. So each tensor of the original is
described as a `View`: where each of its elements lies in a `Sheet`, which is a tensor of rank 2
or 4 that ONNX and Barracuda agree on. Reshaping, transposing and slicing only change that
description. An op that computes asks the `Canvas` for its operands in the order that suits it.
A free batch is followed at size 2, which shows whether an op mixes its samples, and
`Batch` makes sure that no other size would call for another layout.
"""

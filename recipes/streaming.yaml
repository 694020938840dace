version: 1
description: Turn a sequence model into a cell that takes one step a call and carries its state.
params: {batch: 1, steps: 1, time_axis: null}
steps:
  - fix_shapes: {batch: "${batch}"}
  - fold_constants
  - step_recurrent: {steps: "${steps}", time_axis: "${time_axis}"}
  - simplify

version: 1
description: Uses every key of format 1.
target: target.yaml
params: {batch: 1, kept: [action]}
steps:
  - pin_inputs: {values: {sequence_length: 1}}
  - include: {recipe: included.yaml, params: {size: "${batch}"}}
parts:
  act:
    - keep_outputs: {names: "${kept}", keep_constants: false}
    - rename: {outputs: {action: move}}
emit: [python]

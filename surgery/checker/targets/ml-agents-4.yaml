version: 1
extends: sentis-2.2
ml_agents_version: 4
description: Unity ML-Agents 4.x. The contract of 3.0.0 is assumed, and not measured.
free_batch: true
host_code: false
rules:
  not-a-policy:
  policy-version: {upgrade: true}
  policy-constant: {typed_outputs: true}
  policy-input: {floats_only: true}
  policy-missing-input:
  policy-free-size:
  policy-input-type:
  policy-observation-shape:
  policy-pixel-range:
  policy-buffer-feed: {package: 4}
  policy-batch:
  policy-action:
  policy-action-size:
  policy-action-type: {typed_outputs: true}
  policy-output-name:
  policy-memory:
  policy-unread-output:
  policy-without-twin:
  policy-tail:

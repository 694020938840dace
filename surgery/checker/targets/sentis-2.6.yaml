# Not measured. It is 2.4, less the faults that Unity's changelog says were mended since.
version: 1
extends: sentis-2.4
description: Unity Sentis 2.6, from its changelog and not measured
importer: com.unity.ai.inference 2.6
csharp_engine: sentis-2.6
rules:
  sentis-unhandled-form: {empty_reductions: true, idle_reductions: true}
  sentis-ignored-attribute:
    understood:
      BatchNormalization.training_mode: 0
      ScatterElements.reduction: [none, add, mul, max, min]
      ScatterND.reduction: [none, add, mul, max, min]
      SpaceToDepth.mode: DCR
  sentis-pending-read: {ops: [Compress, Einsum]}
  sentis-readback: {lrn: false}
  sentis-pixel-backend: {volumes: true}

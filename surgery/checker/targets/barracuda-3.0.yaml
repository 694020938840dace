version: 1
extends: barracuda-1.3
description: Unity Barracuda 3.0
importer: com.unity.barracuda 3.0.0
barracuda_version: "3.0"
csharp_engine: barracuda-3.0
add_ops: [Erf, HardSigmoid, MirrorPad, Range, RoiAlign, ScatterND, Sign]
rules:
  barracuda-reserved-input: off
  barracuda-legacy-importer:
  barracuda-region-sampling:
  barracuda-unlinked-branch:

version: 1
extends: barracuda-1.3
description: Unity Barracuda 2.0
importer: com.unity.barracuda 2.0.0
barracuda_version: "2.0"
csharp_engine: barracuda-2.0
add_ops: [MirrorPad, Range, Sign]
rules:
  barracuda-reserved-input: off
  barracuda-early-rank:
  barracuda-legacy-importer:
  barracuda-unlinked-branch:

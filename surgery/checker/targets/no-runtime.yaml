version: 1
description: No engine at all. The whole model becomes C, C# or Python
importer: any compiler of C99 or C# 7.3, or NumPy
runs_without_an_engine: true
rules:
  input-without-shape:
  free-dimension:
  empty-state:
  unwired-state:
  random-draw:
  no-host-code:

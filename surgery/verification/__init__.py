"""Compares written files with the untouched original, in onnxruntime.

`equivalence` gives the verdict. It finds inputs that the original accepts (`cases`), runs both
sides as a host would (`executor`), compares their answers (`ties`), and asks whether those could
have shown a fault at all (`evidence`). Emitters and readers compare other runtimes with `ties` too.
"""

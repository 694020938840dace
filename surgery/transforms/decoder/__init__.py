"""Decoders with a cache of keys and values, as transformers and Optimum export them."""

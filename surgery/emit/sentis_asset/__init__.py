"""An Editor script that shrinks the imported model with Sentis's own quantiser.

`rounding` does to the weights what that quantiser will, so that its error can be measured here.
"""

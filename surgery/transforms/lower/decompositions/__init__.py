"""Routes from one op to simpler ones, which `decompose` and `set_opset` follow."""

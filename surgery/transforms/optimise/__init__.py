"""Steps that compute the same with less."""

"""Recurrent layers and loops become plain ops, for a whole sequence or for one step."""

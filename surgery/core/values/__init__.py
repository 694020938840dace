"""What tensors can hold, and what a rewrite assumes of them."""

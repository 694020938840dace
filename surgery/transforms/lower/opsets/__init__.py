"""What differs between opsets."""

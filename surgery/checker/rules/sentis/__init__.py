"""What Unity Sentis and Inference Engine refuse, get wrong or run slowly."""

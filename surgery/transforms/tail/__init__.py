"""What runs on the host after the model, and what a detector takes and gives."""

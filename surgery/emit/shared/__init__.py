"""What the emitters share."""

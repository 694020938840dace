"""What a step and an emitter are, how a step declares its change, and what is written."""

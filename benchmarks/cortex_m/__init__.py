"""Generated C on an emulated Cortex-M4F: its values, instructions, flash and RAM."""

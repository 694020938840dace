"""The work of `step_recurrent`."""

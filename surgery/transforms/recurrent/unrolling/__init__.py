"""The work of `unroll_recurrent`."""

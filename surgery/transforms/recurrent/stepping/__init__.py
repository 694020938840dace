"""The work of `step_recurrent`, before it unrolls the cell.

A survey follows the time axis. Then each mention of the length changes, and hidden state is wired.
"""

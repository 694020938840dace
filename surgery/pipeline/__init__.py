"""`apply` and `fix` from end to end: plan, run the steps, verify, publish."""

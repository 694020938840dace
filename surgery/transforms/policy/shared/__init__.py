"""What the policy steps share: ML-Agents' contract, and edits of it."""

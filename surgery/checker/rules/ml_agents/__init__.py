"""The contract between a policy and the C# side of ML-Agents."""

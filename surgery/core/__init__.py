"""The working graph, and everything that reads, writes, runs or describes it."""

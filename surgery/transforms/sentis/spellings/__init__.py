"""For each op, the spelling that `respell` gives it, or None if the node has that already."""

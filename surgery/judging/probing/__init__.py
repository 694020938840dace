"""`surgery probe`: small graphs go through a judge, and what it makes of them becomes a target."""

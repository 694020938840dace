"""What `inspect`, `diff`, `list`, `explain`, `schema` and `init` give, as plain values."""

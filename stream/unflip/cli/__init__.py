"""The `unflip` command."""

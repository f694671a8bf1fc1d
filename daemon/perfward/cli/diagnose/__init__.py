"""The commands that say why, where and since when."""

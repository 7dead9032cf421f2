"""The client. Its blocking twin, in _sync, is made from these files by hatch_build.py."""

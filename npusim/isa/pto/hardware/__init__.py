"""The state that op families share: cores, buffers, tiles, CTRL, the fixpipe, flags and bursts."""

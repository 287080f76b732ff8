"""Machines that run a program's stages, and the arithmetic that they share. Import each only when it is needed."""

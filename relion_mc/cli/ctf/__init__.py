"""The commands that fit the CTF or use a fit."""

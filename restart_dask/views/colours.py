"""Colours for colour-blind readers too: after Okabe and Ito's, and apart in lightness."""

INK = "#1f2933"
MUTED = "#5f6b7a"
GRID = "#e8ebef"
BAND = "#f3f5f7"
PALE = "#d9ebf7"
HIGHLIGHT = "#ffe9a3"

GREY = "#c9ced6"
SKY = "#56b4e9"
BLUE = "#0b5c9e"
ORANGE = "#f0a81e"
RED = "#c2410c"

MEANINGFUL = (GREY, SKY, BLUE, ORANGE, RED, INK)
"""Those that carry a meaning, so that any two must be told apart."""

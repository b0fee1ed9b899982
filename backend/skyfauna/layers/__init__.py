"""The layers that stages hand to each other, and the files that hold them."""

"""What can be bought: the kinds of lever, those on offer tonight, and plans made of them."""

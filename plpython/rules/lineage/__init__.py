"""The bytes that events, seals and the tree are hashed over."""

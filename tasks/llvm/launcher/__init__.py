"""`supersonic-cc`, which applies recipes in a user's own build."""

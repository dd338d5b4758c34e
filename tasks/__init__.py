"""The compiler side of SuperSonic. It knows no learning."""

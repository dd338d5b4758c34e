"""States: what a client sees. Each is imported only when it is used."""

STATES = {
    "Word2vec": f"{__name__}.word2vec:Word2vec",
    "Doc2vec": f"{__name__}.doc2vec:Doc2vec",
    "Bert": f"{__name__}.bert:Bert",
    "Actionhistory": f"{__name__}.plain:Actionhistory",
    "Features": f"{__name__}.plain:Features",
}
EMBEDDINGS = ("Word2vec", "Doc2vec", "Bert")
"""The states that read text."""

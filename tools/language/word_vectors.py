"""Write the word vectors that the taggers read: `python -m tools.language.word_vectors`.

Each word of the English text encoder's vocabulary is encoded alone, and reduced to its principal components. That
vocabulary is in descending order of frequency, so a word's row is also its frequency rank.
"""

import numpy as np
from safetensors.numpy import save_file

from graphstore.text.word_vectors import QUANTIZATION_SCALE, VECTOR_DIM, WORD_VECTORS_PATH
from models.text.encoder import TextEncoder
from models.text.encoder_files import find_encoder, get_default_reference


def main():
    files = find_encoder(get_default_reference("en"))
    vocabulary = (files.directory / "vocab.txt").read_text(encoding="utf-8").split("\n")
    words = [word for word in vocabulary if word.isascii() and word.isalpha() and (len(word) > 1 or word in "ai")]
    vectors = TextEncoder(files).encode_passages(words, max_tokens=4).astype(np.float32)
    vectors -= vectors.mean(0)
    components = vectors @ np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, : -VECTOR_DIM - 1 : -1]
    quantized = (components / components.std() * QUANTIZATION_SCALE).round().clip(-127, 127).astype(np.int8)
    save_file({"vectors": quantized}, WORD_VECTORS_PATH, {"words": " ".join(words), "encoder": files.reference})


if __name__ == "__main__":
    main()

"""The Philox4x32 generator, with the constants that hw-native-sys/pto-isa uses for TRANDOM."""

from collections.abc import Sequence

import numpy as np

from npusim.isa.numerics.formats import Array

WORDS = 4
"""How many 32-bit results each counter gives."""

_WORD_BITS = 32
_WORD_MASK = (1 << _WORD_BITS) - 1
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def philox(key: Sequence[int], counter: Sequence[int], offsets: Array, rounds: int) -> Array:
    """Generate the four random words for each `counter + offsets`, on a new last axis.

    The key is two 32-bit words and the counter four, the least significant first.
    """
    carry: Array = offsets.astype(np.uint64)
    words: list[Array] = []
    for word in counter:
        total = carry + (word & _WORD_MASK)
        words.append(total & _WORD_MASK)
        carry = total >> _WORD_BITS
    for index in range(rounds):
        keys = [
            (word + index * step) & _WORD_MASK for word, step in zip(key, _KEY_STEPS, strict=True)
        ]
        low, high = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [
            (high >> _WORD_BITS) ^ words[1] ^ keys[0],
            high & _WORD_MASK,
            (low >> _WORD_BITS) ^ words[3] ^ keys[1],
            low & _WORD_MASK,
        ]
    return np.stack(words, axis=-1).astype(np.uint32)

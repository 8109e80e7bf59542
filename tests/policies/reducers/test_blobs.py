import base64
import random

import pytest

from support.reduction import assert_verbatim, reduced

DATA = random.Random(1).randbytes(30_000)


@pytest.mark.parametrize(
    "blob",
    [
        base64.b64encode(DATA).decode(),
        base64.encodebytes(DATA).decode(),
        DATA.decode(errors="replace"),
    ],
    ids=["base64", "wrapped", "binary"],
)
def test_a_blob_goes_and_the_text_around_it_stays(blob):
    text = f"saved as shot.png: \n{blob}\n(exit status 0)"
    result = reduced(text)
    assert len(result.text) < 1000
    assert "saved as shot.png" in result.text
    assert result.text.endswith("(exit status 0)")
    assert_verbatim(text, result)


@pytest.mark.parametrize(
    "text",
    [
        "token: " + base64.b64encode(DATA[:1500]).decode(),
        "".join(DATA[n : n + 32].hex() + "\n" for n in range(200)),
        "".join(f"src/Module{n}.py\0" for n in range(500)),
        "GATTACA" * 2000,
        ("some words " * 300).encode("utf-16-le").decode(),
    ],
    ids=["token", "hashes", "print0", "dna", "utf-16"],
)
def test_what_only_resembles_a_blob_stays(text):
    assert reduced(text) is None

import pytest

from support.reduction import body, recalled, reduced

HEAD = f"<!DOCTYPE html>\n<html><title>Shop\nfront</title><script>{'track();' * 200}</script>\n"
PROSE = " ".join(f"word{n}" for n in range(40))


def test_a_page_keeps_its_text_links_and_structure():
    page = HEAD + (
        f"<h2>Tea &amp; cake</h2>\n<!-- <p>old\nnews</p> -->\n<p>{PROSE}</p>"
        '<ul><li><a class="x"\nhref="/buy?id=7&amp;n=1">Buy</a> <b>now</b></li></ul>\n'
        "<table>\n<tr><td>1</td><td>2</td></tr>\n</table><pre>if a:\n    b  = 1</pre>"
    )
    assert [row.rstrip() for row in body(reduced(page)).splitlines()] == [
        "Shop front",
        "## Tea & cake",
        PROSE,
        "- Buy (/buy?id=7&n=1) now",
        "1 | 2 |",
        "if a:",
        "    b  = 1",
    ]


@pytest.mark.parametrize("separator", ["\n", ""])
def test_gaps_count_the_lines_of_the_markup(separator):
    page = HEAD + separator.join(f'<p class="a b">item_{n}_ \ud83c</p>' for n in range(2000))
    result = reduced(page, limit=1000)
    assert result.reason == "html+persistence"
    missing = recalled(page, result)
    assert all(f"item_{n}_" in result.text or f"item_{n}_" in missing for n in range(2000))
    assert "item_0_" not in missing


@pytest.mark.parametrize(
    "source", [f'<div class="card">{PROSE}</div>\n' * 5, HEAD + "{% block a %}" + PROSE, HEAD]
)
def test_fragments_templates_and_pages_without_text_stay(source):
    assert reduced(source) is None

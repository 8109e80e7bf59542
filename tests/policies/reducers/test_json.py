import json

import pytest

from support.reduction import body, recalled, reduced

RECORDS = [{"id": n, "note": f'two  spaces, "a": [ {n} ] \\'} for n in range(60)]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def test_only_layout_goes():
    assert body(reduced(json.dumps(RECORDS, indent=2))) == compact(RECORDS)


def test_digits_repeated_keys_and_escapes_survive():
    item = '{"id": 2512292042121000001, "x": 1.0, "x": 0.10000000000000000001, "s": "\\ud83c"}'
    text = "[\n        " + ",\n        ".join([item.replace(", ", ",\n      ")] * 20) + "\n]"
    assert body(reduced(text)) == "".join(text.split())


def test_json_lines_keep_their_rows():
    rows = [dict.fromkeys("abcdefgh", n) for n in range(40)]
    assert body(reduced("\n".join(map(json.dumps, rows)))) == "\n".join(map(compact, rows))


def test_json_that_was_cut_short():
    shown = body(reduced(json.dumps(RECORDS, indent=2)[:-20]))
    assert compact(RECORDS).startswith(shown)


@pytest.mark.parametrize("value", ["name", "call(1)", "1,  # why"])
def test_code_that_opens_like_json_stays(value):
    assert reduced("{\n" + f'        "key": {value},\n' * 80 + "}") is None


def test_gaps_count_the_lines_of_the_original():
    text = json.dumps([{"id": f"<{n}>"} for n in range(3000)], indent=2)
    result = reduced(text, limit=2000)
    assert result.reason == "json+persistence"
    missing = recalled(text, result)
    assert all((f"<{n}>" in result.text) != (f"<{n}>" in missing) for n in range(3000))

import json

from support.reduction import body, recalled, reduced

CODE = "".join(f'\tif x{n}:\n\t\tsay("a\\n",  "é😀")\n' for n in range(40))


def test_wrapped_code_comes_out_exactly():
    result = reduced(json.dumps({"returncode": 1, "output": CODE}))
    assert body(result) == '{"returncode": 1, "output": "' + CODE + '"}'


def test_wrapped_terminal_output_is_reduced_as_terminal_output():
    passes = "".join(f"t.py::test_{n}_ \x1b[32mPASSED\x1b[0m\n" for n in range(300))
    text = json.dumps({"returncode": 1, "output": passes + "1 failed\n"})
    result = reduced(text)
    assert result.reason == "envelope+terminal+tests"
    assert result.text.endswith('t.py::test_299_ PASSED\n1 failed\n"}')
    available = result.text + recalled(text, result)
    assert all(f"test_{n}_" in available for n in range(300))


def test_json_inside_json_inside_a_printed_object():
    records = [{"id": n, "town": "北京"} for n in range(40)]
    text = repr({"text": json.dumps({"data": json.dumps(records, indent=2)})})
    assert json.dumps(records, separators=(",", ":")) in reduced(text).text


def test_half_an_emoji_stays_escaped():
    assert "\\ud83c" in reduced(json.dumps({"output": CODE + "\ud83c"})).text


def test_a_string_literal_in_source_code_stays():
    source = f"TEMPLATE={json.dumps(CODE)}\n"
    assert reduced(source) is None
    assert source in reduced(json.dumps({"output": source})).text

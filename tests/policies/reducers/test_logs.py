import pytest

from support.reduction import assert_verbatim, reduced


def numbered(template, count=100):
    return "".join(template.replace("#", str(n)) + "\n" for n in range(count))


@pytest.mark.parametrize(
    "template",
    [
        "tests/test_a.py::test_error_# PASSED   [ 10%]",
        "=== RUN   TestA#\n--- PASS: TestA# (0.00s)",
        "test_# (app.tests.Case) ... ok",
        "  ✓ renders row #",
        "2026-01-05 10:00:00,# INFO polled the queue in # ms",
        " #%|████      | #/100 [00:01<00:09]",
        "waiting for the lock",
    ],
)
def test_a_long_run_goes_and_the_failure_inside_it_stays(template):
    text = numbered(template) + "FAILED test_b\n" + numbered(template)
    result = reduced(text)
    assert len(result.text) < len(text) / 4
    assert "\nFAILED test_b\n" in result.text
    assert result.text.endswith("".join(text.splitlines(keepends=True)[-5:]))
    assert_verbatim(text, result)


@pytest.mark.parametrize(
    "template",
    [
        "2026-01-05 10:00:00 ERROR order # was refused",
        "2026-01-05 10:00:00,#,21.5",
        "-rw-r--r-- 1 me me 10 Jan  5 10:00 frame_#.png",
        "    0x00, 0x00, 0x00, 0x00,",
        'print("and once more")',
        "+2026-01-05 10:00:00 INFO fixture line #",
        "INFO = lookup(#)",
        "Step#.run(context, options)",
        "Counter_# = make_counter(#)",
    ],
)
def test_errors_data_code_and_diffs_stay_whole(template):
    assert reduced(numbered(template)) is None


def test_the_lines_with_an_outlying_number_stay():
    rows = [
        f"2026-01-05 10:00:{n % 60:02} INFO GET /a 200 in {40 + n % 30} ms\n" for n in range(200)
    ]
    rows[70] = rows[70].replace("in 50", "in 4870")
    rows[130] = rows[130].replace("200", "503")
    shown = reduced("".join(rows)).text
    assert (rows[70] in shown, rows[130] in shown, rows[100] in shown) == (True, True, False)

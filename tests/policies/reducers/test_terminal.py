from support.reduction import body, reduced


def test_colour_codes_go_and_spacing_stays():
    text = "".join(f"\x1b[1;32mbuilt\x1b[0m  pkg{n}\r\n" for n in range(40))
    assert body(reduced(text)) == "".join(f"built  pkg{n}\r\n" for n in range(40))
    assert reduced(text, by_content=False) is None


def test_a_progress_bar_leaves_its_last_state_and_any_error_drawn_over():
    frames = [f"fetching {n}%" for n in range(101)]
    frames[50] = "mirror failed at 50%"
    assert (
        body(reduced("\r".join(frames) + "\ndone")) == "mirror failed at 50%\rfetching 100%\ndone"
    )


def test_carriage_returns_as_line_endings_lose_nothing():
    assert reduced("".join(f"name{n},town\r" for n in range(200))) is None
    assert reduced("".join(f"name{n},12/03/2026,{n}%\r" for n in range(200))) is None

"""What a model can still tell, once the steps that showed it have left."""

import json
import re

import pytest
from msgspec.structs import replace

from ecoclaw_policies.draft import PromptDraft
from ecoclaw_policies.eviction.outline import NOTATION, Outliner
from ecoclaw_policies.eviction.records import RECALLABLE, RecordWriter
from ecoclaw_policies.history.item import Item, Kind
from ecoclaw_policies.ledger import RECORDS
from support.dialogue import HANDLE
from support.migration import REQUEST, moves_on, started, works_on
from support.planning import Talk, output, source

pytestmark = pytest.mark.usefixtures("no_files_in_work")


def entry(talk, subject):
    written = "\n".join(talk.text(slot) for slot in talk.ledger.slots if slot.form in RECORDS)
    return next(line for line in written.splitlines() if subject in line)


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("run", {"cmd": "alembic upgrade head"}, output("sql", 40) + "exit status 3"),
        ("Shell", {"command": ["sh", "-c", "alembic upgrade head"]}, "Zugriff verweigert"),
        ("apply_change", {"file": "alembic.ini", "old": "a", "new": "b"}, "未找到要替换的文本"),
        ("jobs__submit", {"name": "alembic"}, '{"job_id": "j-88231", "state": "queued"}'),
        ("notify", {"to": "ops", "text": "alembic has run"}, "enviado, id m-7741"),
    ],
)
def test_an_attempt_is_recorded_with_how_it_ended(tool, arguments, said):
    talk = started()
    talk.step((tool, arguments, said))
    works_on(talk)
    attempt, _, outcome = entry(talk, "alembic").partition(" → ")
    assert tool in attempt
    assert said.splitlines()[-1] in outcome


def test_a_result_flagged_as_an_error_is_recorded_as_failed():
    talk = started()
    call = Item(Kind.CALL, '{"path": "rates.py", "old": "a", "new": "b"}', "1", "edit")
    talk.ask(call, Item(Kind.RESULT, "Nope.", "1", failed=True))
    works_on(talk)
    assert entry(talk, "rates.py").endswith("→ FAILED: Nope.")


def test_files_read_are_told_from_files_changed():
    talk = started()
    talk.step(("open_file", {"path": "docs/schema.md"}, "a\n" * 40))
    talk.step(("write_file", {"path": "src/schema.py", "content": "x = 1"}, "Saved."))
    works_on(talk)
    assert "open_file docs/schema.md → (40 lines, id " in entry(talk, "docs/schema.md")
    assert entry(talk, "src/schema.py").endswith("write_file src/schema.py → Saved.")


@pytest.mark.parametrize("forgets", [True, False])
def test_a_turn_leaves_at_once_where_the_provider_drops_its_reasoning(forgets):
    talk = Talk({"forgets": forgets})
    talk.user(REQUEST)
    for step in range(9):
        use = ("run", {"cmd": f"make part_{step}"}, output(f"part_{step}", 120))
        talk.step(use, before=[Item(Kind.REASONING, opaque=f"thought {step}")])
    talk.says("The ledger in src/ledger is half migrated.")
    talk.user("Go on with src/ledger.")
    assert bool(talk.ledger.last.checkpoint) == forgets


def test_an_old_change_is_listed_though_the_file_is_changed_again():
    talk = started()
    for said in ("Patched hunk one.", "The old text was not found.", "Patched hunk two."):
        talk.step(("apply_change", {"file": "alembic.ini", "old": said, "new": "b"}, said))
    prompt = works_on(talk, 70)
    assert prompt.index("hunk one.") < prompt.index("not found.") < prompt.index("hunk two.")


@pytest.mark.parametrize("patches", [False, True])
def test_a_change_is_quoted_with_its_gaps_marked_and_its_old_lines_apart(patches, monkeypatch):
    monkeypatch.setattr(
        Outliner, "likely", lambda self, at, name, rows, *_: [*range(len(rows))][:6:2]
    )
    old, new = "was_1()\nwas_2()\n", "now_1()\nnow_2()\nnow_3()\n"
    patch = "*** Update File: a.py\n@@\n-was_1()\n-was_2()\n+now_1()\n"
    change = {"input": patch} if patches else {"file": "a.py", "oldText": old, "newText": new}
    talk = started()
    talk.step(("apply_patch" if patches else "edit", change, "Applied."))
    prompt = works_on(talk)
    new, replaced = prompt.split("Some lines that it replaced:\n")
    assert "was_" not in new and "was_1()" in replaced.splitlines()[0]
    assert ("> …\n> +now_1()" if patches else "> now_1()\n> …\n> now_3()") in prompt
    assert ("adds 1 and removes 2" in prompt) == patches


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        (
            "run",
            {"cmd": "git diff v1..v2"},
            "Still running\nssh: kein Host\nAbbruch\nRechte prüfen",
        ),
        ("open_file", {"path": "v1.py"}, "Error: no such file\nTry:\n- v2.py\n- v3.py\n- v4.py"),
    ],
)
def test_a_look_that_went_wrong_does_not_pass_for_one_that_worked(tool, arguments, said):
    talk = started()
    talk.step((tool, arguments, said))
    works_on(talk)
    assert said.splitlines()[1] in entry(talk, "v1")


EXITED = "Wall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n"
ROWS = json.dumps({"rows": [{"table": f"t{n}", "moved": n} for n in range(30)]}, indent=1)


@pytest.mark.parametrize(
    ("tool", "arguments", "said", "outcome"),
    [
        ("run", {"cmd": "./v1"}, ROWS, '"table": "t29", ⏎ "moved": 29 (124 lines, id '),
        ("run", {"cmd": "cat v1.py"}, EXITED + source("v", 40), "(43 lines, id "),
        (
            "run",
            {"cmd": "./v1"},
            f"Chunk ID: 7\n{EXITED}",
            "Process exited with code 0 (no output)",
        ),
        (
            "poll",
            {"session": "v1"},
            f"{EXITED}{output('test', 30)}\n30 passed\n=====\n",
            f"Process exited with code 0 ⏎ {output('test', 30).splitlines()[-1]} ⏎ 30 passed (",
        ),
        ("run", {"cmd": "./v1"}, "Moved: " + "a row, " * 600 + "and the last.", "Moved: a row, "),
    ],
    ids=["brackets", "read", "silent", "polled", "long line"],
)
def test_an_outcome_says_what_happened_and_how_to_read_the_rest(tool, arguments, said, outcome):
    talk = started()
    talk.step((tool, arguments, said))
    works_on(talk)
    written = entry(talk, "v1").partition(" → ")[2]
    assert written.startswith(outcome)
    assert "(no output)" in outcome or talk.recall(id=HANDLE.search(written)[0]) == said


def test_a_later_part_of_a_long_line_is_quoted_after_its_start(monkeypatch):
    monkeypatch.setattr(Outliner, "likely", lambda self, at, name, rows, *_: [3] * (at == 2))
    talk = started()
    talk.step(("open_file", {"path": "v1.json"}, ", ".join(f"key_{n}" for n in range(600))))
    assert re.search(r"\n1\|key_0, .*…\n4\|…key_\d+, .*…\n", works_on(talk))


def after_more_turns(talk, reply):
    talk.user(reply)
    for _ in range(5):
        works_on(talk, 8)
        talk.says("src/ledger is further on.")
        talk.user("Go on with src/ledger.")
    return works_on(talk)


@pytest.mark.parametrize(
    "reply", ["yes", "Now move the rates in src/ledger as well, in one batch."]
)
@pytest.mark.parametrize("sentences", [3, 80])
def test_an_answer_keeps_whole_paragraphs_or_none(reply, sentences):
    talk = started()
    said = [f"{'It can be done in place, slowly. ' * sentences}That is way {n}." for n in range(30)]
    talk.says("\n\n".join(said if sentences < 80 else said[:2]))
    answer = after_more_turns(talk, reply).partition("You answered")[2].partition("\n[request 2")[0]
    heading, *quoted = answer.splitlines()
    assert {line.removeprefix("> ") for line in quoted} <= {*said, "…"}
    assert bool(quoted) == (reply == "yes" or sentences < 80)
    assert said[0] in (talk.recall(id=found[0]) if (found := HANDLE.search(heading)) else answer)


def test_an_answer_follows_its_request():
    talk = started()
    talk.says("It has three tables.")
    prompt = after_more_turns(talk, "Start with the smallest in src/ledger.")
    assert (
        f"[request 1: {REQUEST}]\n1. You answered:\n> It has three tables.\n[request 2: St"
        in prompt
    )


def test_calls_keep_their_order_and_those_left_out_can_be_recalled():
    talk = started()
    for name in ("rates", "zones"):
        talk.step(("open_file", {"path": f"{name}.md"}, "a\n" * 40))
        for number in range(3):
            talk.step(("grep", {"pattern": f"{name}_{number}"}, "b\n" * 40))
    listed = re.findall(r"^(\d(?:-\d)?\. .*?)(?: →|; id)", works_on(talk, 70), re.MULTILINE)
    assert listed[:4] == [
        "1. open_file rates.md",
        "2-4. Also called grep 3 times",
        "5. open_file zones.md",
        "6-8. Also called grep 3 times",
    ]
    recalled = talk.recall(id=HANDLE.search(entry(talk, "6-8."))[0])
    assert re.findall(r"[a-z]+_\d", recalled) == ["zones_0", "zones_1", "zones_2"]


def test_neighbouring_records_become_one_when_the_cache_is_cold_anyway():
    talk = started()
    works_on(talk)
    for _ in range(4):
        works_on(talk, 1)
        assert sum(slot.form in RECORDS for slot in talk.ledger.slots) == 1


def test_a_short_step_between_two_that_stay_gets_no_record_of_its_own():
    talk = Talk(protect_tools=["deploy"])
    talk.user(REQUEST)
    for number in range(4):
        talk.step(("deploy", {"part": number}, "Deployed."))
        talk.step(("run", {"cmd": f"./check {number}"}, output(f"part_{number}", 60)))
    prompt = works_on(talk)
    assert sum(slot.form in RECORDS for slot in talk.ledger.slots) == 1
    assert '"./check 1"' in prompt and output("part_1", 60) not in prompt


@pytest.mark.parametrize("held", [{"documents": 1}, {"images": 1}, {}])
def test_a_record_says_that_an_image_or_a_file_can_be_recalled(held):
    talk = started()
    result = Item(Kind.RESULT, "", "1", opaque="lease" * bool(held), unread_tokens=1500, **held)
    talk.ask(Item(Kind.CALL, '{"path": "lease"}', "1", "open_file"), result)
    assert moves_on(talk).count(RECALLABLE) == len(held)


@pytest.mark.parametrize("can_recall", [True, False])
def test_a_record_explains_its_line_numbers_where_no_recall_tool_does(can_recall):
    talk = started()
    talk.step(("open_file", {"path": "src/ledger/rates.py"}, source("rates", 60)))
    talk.step(("run", {"cmd": "grep -r rates_7 src/ledger"}, "none"))
    facts, slots = replace(talk.facts, can_recall=can_recall), list(talk.ledger.slots)
    draft = PromptDraft(
        talk.transcript, talk.policy, talk.policy.tuning, facts, talk.verdict, slots, 0
    )
    record = RecordWriter(draft, Outliner(draft, [], 2_000), False).record(range(1, 3), set())
    assert re.search(r"^\d+\|def rates_", record, re.MULTILINE)
    assert (NOTATION in record) != can_recall

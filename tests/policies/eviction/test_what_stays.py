"""What stays word for word when the steps around it leave."""

import json

import pytest

from ecoclaw_policies.history.item import Item, Kind
from ecoclaw_policies.text.lines import fenced
from support.migration import REQUEST, moves_on, started, works_on
from support.planning import Talk, output, source

pytestmark = pytest.mark.usefixtures("no_files_in_work")


@pytest.mark.parametrize(
    "words",
    ["Don't push to main.", "Häng keine Anhänge an.", "本番には触らないで。", "Tabs, por favor."],
)
def test_what_the_user_typed_outlives_its_task(words):
    talk = started(f"{REQUEST} {words}")
    works_on(talk, 20)
    assert f"{REQUEST} {words}" in moves_on(talk)


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        (
            "rueckfrage",
            {"text": "Welche Datenbank?"},
            "Nur die Kopie, " + "nie das Original. " * 20,
        ),
        ("run", {"cmd": "dropdb ledger"}, "The user declined this command: " + "keep it. " * 40),
    ],
)
def test_the_users_words_inside_a_result_stay(tool, arguments, said):
    talk = started()
    talk.step((tool, arguments, said))
    assert said.strip() in works_on(talk)
    assert said.strip() in moves_on(talk)


def test_a_short_reply_keeps_the_proposal_that_it_answers():
    talk, chosen = started(), "2. Copiar las filas por lotes a una tabla nueva"
    talk.says(f"Hay dos maneras.\n1. Alterar la tabla en su sitio\n{chosen}\n¿Cuál prefieres?")
    talk.user("2")
    for _ in range(5):
        works_on(talk, 8)
        talk.says("Sigo con src/ledger.")
        talk.user("Sigue con src/ledger.")
    assert chosen in works_on(talk)


OPTIONS = "1. Alter the table in place.\n2. Copy its rows to a new one.\n\nWhich shall I do?"
PROPOSAL = "The schema is old. " * 30 + f"\n\n{OPTIONS}"


def test_a_short_reply_that_stays_keeps_the_proposal_of_a_folded_turn_without_calls():
    talk = started()
    talk.says(PROPOSAL)
    talk.user("let's do 2")
    talk.step(("open_file", {"path": "PLAN.md"}, "- [ ] copy\n- [ ] check\n- [ ] drop\n"))
    for _ in range(5):
        works_on(talk, 8)
        talk.says("I am still at work on src/ledger.")
        talk.user("Go on with src/ledger.")
    prompt = works_on(talk)
    assert "[end of history]\nlet's do 2" in prompt
    assert fenced(OPTIONS) in prompt


def test_a_short_reply_keeps_its_proposal_where_the_request_before_it_has_left():
    talk = Talk({"has_tools": False, "can_recall": False}, max_prompt_tokens=4_000)
    talk.user("Let us go through the ledger.")
    talk.says("Gladly.")
    talk.user("=".join(map(str, range(270))))  # too long for the budget, and all in one piece
    talk.says(PROPOSAL)
    talk.user("let's do 2")
    for number in range(6):
        talk.says(output(f"copy{number}", 60))
        talk.user("Go on with the ledger.")
    before, found, _ = talk.prompt.partition("[user, request 3]\nlet's do 2")
    assert found and "1=2=3" not in before
    assert fenced(OPTIONS) in before


def test_only_the_newest_plan_stays_with_its_statuses():
    def board(state):
        return {"cards": [{"title": f"Move table {n}", "state": state} for n in range(4)]}

    talk = started()
    talk.step(("board_set", board("pending"), "ok"))
    talk.step(("board_set", board("in_progress"), "ok"))
    prompt = works_on(talk)
    assert json.dumps(board("in_progress")) in prompt
    assert json.dumps(board("pending")) not in prompt


def test_a_skill_stays_for_its_task_and_no_longer():
    skill = "# Migrations\n" + "".join(f"Rule {n}: copy before you alter.\n" for n in range(60))
    talk = started()
    talk.step(("use", {"name": "migrations"}, skill))
    assert skill in works_on(talk)
    assert skill not in moves_on(talk)


def test_a_skill_beside_a_result_does_not_displace_the_request():
    skill = Item(Kind.USER, "# Migrations\nCopy before you alter.\n" * 30)
    talk = started()
    talk.step(("Skill", {"skill": "migrations"}, "Launching"), after=[skill])
    prompt = works_on(talk)
    assert REQUEST in prompt
    assert skill.text in prompt


def test_a_task_keeps_the_structured_answer_that_it_ended_in():
    answer = {"tables": [{"name": f"ledger_{n}", "rows": n * 311} for n in range(12)]}
    talk = started()
    works_on(talk, 20)
    talk.step(("final_result", answer, "Accepted."))
    assert json.dumps(answer) in moves_on(talk)


@pytest.mark.parametrize("between", [2, 24], ids=["still in view", "gone"])
def test_a_result_said_to_be_unchanged_is_in_view(between):
    talk, text, read = started(), source("rates", 70), {"path": "rates.py"}
    talk.step(("open_file", read, text))
    if between > 2:
        works_on(talk, between)
    talk.step(("open_file", read, "Sin cambios desde la última lectura."))
    assert talk.prompt.count(text) == 1


def test_the_newest_image_stays_while_its_task_runs_and_leaves_with_it():
    talk = started()
    call = Item(Kind.CALL, "{}", "1", "capture")
    talk.ask(call, Item(Kind.RESULT, "", "1", opaque="png", images=1, unread_tokens=1500))
    works_on(talk)
    assert 2 in [slot.at for slot in talk.ledger.slots]
    moves_on(talk)
    assert 2 not in [slot.at for slot in talk.ledger.slots]


def test_a_picture_to_work_from_outlasts_a_series_of_screenshots():
    talk = started()
    for number, name in enumerate(["design", *(f"shot-{n}" for n in range(20))]):
        call = Item(Kind.CALL, f'{{"path": "{name}.png"}}', str(number), "view_image")
        talk.ask(
            call, Item(Kind.RESULT, "", str(number), opaque=name, images=1, unread_tokens=1500)
        )
    works_on(talk)
    shown = [talk.transcript.items[slot.at].opaque for slot in talk.ledger.slots]
    assert list(filter(None, shown)) == ["design", "shot-17", "shot-18", "shot-19"]

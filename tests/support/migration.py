"""A task that is worked on until its first steps have left the prompt."""

from support.planning import Talk, output, source

REQUEST = "Migrate the ledger in src/ledger to the new schema."
OTHERS = ("thumbnails load upside down", "cron jobs fire twice", "attachments lose their names")


def started(request=REQUEST):
    talk = Talk()
    talk.user(request)
    return talk


def works_on(talk, steps=24):
    """Until all that came before has left."""
    for _ in range(steps):
        name = f"part_{talk.transcript.steps}"
        talk.step(("open_file", {"path": f"src/ledger/{name}.py"}, source(name, 60)))
    talk.pause()
    talk.step(("run", {"cmd": "git status"}, "clean"))
    assert steps < 20 or source("part_5", 60) not in talk.prompt
    return talk.prompt


def moves_on(talk):
    """To other tasks, until the first has been folded."""
    talk.says("That is finished.")
    for number, fault in enumerate(OTHERS):
        talk.user(f"New task: in app{number}/main.go, {fault}. Please fix it.")
        talk.step(("run", {"cmd": f"go test ./app{number}"}, output(f"app{number}", 200)))
        talk.says("Fixed.")
    talk.pause()
    talk.user("Thanks. Are the names of attachments in app2/main.go tested?")
    assert any(slot.finished for slot in talk.ledger.slots)
    return talk.prompt

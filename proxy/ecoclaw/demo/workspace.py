"""A generated project for the demo's agent to work on: the back end of a small shop."""

import json
from itertools import product
from pathlib import Path
from random import Random

NOUNS = ("basket", "parcel", "voucher", "invoice", "refund", "supplier", "shelf", "courier")
VERBS = ("load", "merge", "audit", "split", "quote", "close")
CITIES = ("Lisbon", "Osaka", "Quito", "Tromso", "Accra", "Perth", "Krakow", "Tucson")

TAX_CHECKS = """\
import runpy

vat = runpy.run_path("billing/tax.py")["vat"]
failed = 0
for cents in range(100, 3100, 25):
    got, wanted = vat(cents), (cents * 23 + 50) // 100
    failed += got != wanted
    mark = "\\x1b[32mPASSED" if got == wanted else f"\\x1b[31mFAILED: {got} != {wanted}"
    print(f"checks/vat.py::test_rounding[{cents}] {mark}\\x1b[0m")
print(f"{120 - failed} passed, {failed} failed")
"""


def generate(root: Path, seed: int) -> None:
    """Fill `root`. One seed always gives the same files."""
    random = Random(seed)
    vat = "def vat(cents):\n    return cents * 23 // 100\n"
    files = {
        "logs/deploy.log": _deploy_log(random),
        "billing/tax.py": _module(random, "levy") + vat,
        "checks/vat.py": TAX_CHECKS,
        "data/orders.csv": _orders(random),
        "stock/reserve.py": _module(random, "hold") + "def grab_units(n):\n    return -n\n",
        "stock/restock.py": _module(random, "top_up") + "spare = grab_units(3)\n",
        "vendor/packages.json": _packages(random),
        "site/shipping.html": _shipping_page(random),
        "ops/queues.toml": _queues(random),
        "locale/pt.po": _catalogue(random),
        "db/schema.sql": _schema(random),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def _deploy_log(random: Random) -> str:
    events = [
        f"INFO {random.choice(NOUNS)}-{random.randrange(9)} healthy in {random.randrange(900)} ms"
        for _ in range(140)
    ]
    events[61] = f"INFO database snapshot saved as snap-{random.getrandbits(32):08x}"
    events[132] = f"ERROR migration {random.randrange(1000, 9999)} timed out on a table lock"
    return "".join(f"02:{n // 60:02}:{n % 60:02} {event}\n" for n, event in enumerate(events))


def _module(random: Random, prefix: str) -> str:
    return "".join(
        f"def {prefix}_{verb}_{noun}({noun}, limit={random.randrange(2, 500)}):\n"
        f'    """{verb.title()} the {noun} lines that are under the limit."""\n'
        f"    lines = [line for line in {noun}.lines if line.amount < limit]\n"
        f"    return sum(line.amount * {random.randrange(2, 40)} for line in lines)\n\n\n"
        for verb, noun in product(VERBS, NOUNS)
    )


def _orders(random: Random) -> str:
    disputed = random.randrange(200)
    return "order,city,euros,status\n" + "".join(
        f"{70000 + n},{random.choice(CITIES)},{random.randrange(500, 40000) / 100:.2f},"
        f"{'chargeback' if n == disputed else random.choice(('paid', 'sent'))}\n"
        for n in range(200)
    )


def _packages(random: Random) -> str:
    packages = [
        {
            "name": f"{noun}-{verb}",
            "version": f"{random.randrange(9)}.{random.randrange(30)}.{random.randrange(9)}",
            "sha1": f"{random.getrandbits(160):040x}",
            "licence": random.choice(("MIT", "BSD-3-Clause", "Apache-2.0")),
        }
        for noun, verb in product(NOUNS, VERBS)
    ]
    random.choice(packages)["licence"] = "AGPL-3.0"
    return json.dumps(packages, indent=4) + "\n"


def _shipping_page(random: Random) -> str:
    rows = "".join(
        f'<li class="rate rate--{size}"><span class="rate__label">A {size} box to {city} takes'
        f' <b class="rate__days">{random.randrange(2, 15)}</b> days.</span></li>\n'
        for city, size in product(CITIES, ("small", "medium", "large", "chilled", "fragile"))
    )
    return (
        "<!doctype html>\n<html><head><title>Delivery</title></head><body>\n"
        f"<h1>Delivery</h1>\n<ul>\n{rows}</ul>\n"
        f"<p>Delivery is free above {random.randrange(30, 90)} euros.</p>\n</body></html>\n"
    )


def _queues(random: Random) -> str:
    queues = "".join(
        f"[queue.{noun}_{verb}]\nworkers = {random.randrange(2, 9)}\n"
        f"retry_seconds = {random.randrange(5, 300)}\nbatch = {random.randrange(10, 200)}\n\n"
        for noun, verb in product(NOUNS, VERBS)
    )
    return queues + "[queue.newsletter]\nworkers = 1\n"


def _catalogue(random: Random) -> str:
    entries = "".join(
        f'#: templates/{noun}.html:{random.randrange(400)}\nmsgid "{verb.title()} this {noun}"\n'
        f'msgstr "{verb.title()} ({noun}, pt)"\n\n'
        for noun, verb in product(NOUNS, VERBS)
    )
    return entries + 'msgid "Thank you"\nmsgstr ""\n'


def _schema(random: Random) -> str:
    tables = "".join(
        f"CREATE TABLE {noun}_{verb}s (\n    id BIGINT PRIMARY KEY,\n"
        f"    note VARCHAR({random.randrange(20, 400)}) NOT NULL,\n    created TIMESTAMP\n);\n"
        for noun, verb in product(NOUNS, VERBS)
    )
    return tables + f"CREATE TABLE visits_{random.randrange(2019, 2026)} (path TEXT);\n"

"""Changes to a JSON text that leave it JSON."""

import copy
import json
from random import Random

ODD = [None, True, 0, -1, 1.5, 10**30, float("nan"), "", "x", "\ud83d", [], [None], [{}], {}]


def grafted(data, seed):
    """With a member or two dropped, made odd, or replaced by another. None if it is no JSON."""
    random = Random(seed)
    try:
        tree = json.loads(data)
        for _ in range(random.choice((1, 1, 2))):
            _change(list(_places(tree)), random)
        return json.dumps(tree).encode()
    except (ValueError, IndexError, RecursionError):
        return None


def _change(places, random):
    (holder, key), (donor, donors_key) = random.choice(places), random.choice(places)
    graft = copy.deepcopy(donor[donors_key])
    match random.randrange(5):
        case 0:
            del holder[key]
        case 1:
            holder[key] = graft
        case 2 if isinstance(holder, list):
            holder.insert(key, graft)
        case 2:
            holder[str(donors_key)] = graft
        case _:
            holder[key] = copy.deepcopy(random.choice(ODD))


def _places(tree):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])

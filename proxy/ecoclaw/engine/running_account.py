"""Updates a conversation's net saving so far, which limits what a rewrite may cost.

A rewrite is paid for at once and earns slowly, and the session may end at any request. So it may
spend only what has been saved already, and a small part of the bill so far. The account is by our
own count, so that it is stored with each decision and needs neither a price nor a reply.
"""

from msgspec.structs import replace

from ecoclaw.accounts import OUTPUT_RATIO, cost
from ecoclaw.engine.prompt_sizes import PromptSizes
from ecoclaw.protocols.base import Usage
from ecoclaw.store.records import RunningAccount
from ecoclaw_policies.history.item import FROM_MODEL


def after(sizes: PromptSizes) -> RunningAccount:
    """The account after this request: its prompt, the last reply, recalls and warmings."""
    context, before, now = sizes.context, sizes.before, sizes.after
    listed, cache, old = context.price, sizes.caching.ours, before.entry.balance
    ratio = listed.output / listed.input if listed.input else OUTPUT_RATIO
    price = replace(listed, input=1.0, read=cache.read, write=cache.write, output=ratio)
    new = now.transcript.items[len(before.transcript) :] if before.key else []
    said = [item for item in new if item.kind in FROM_MODEL]
    output = sum(item.tokens for item in said if not item.is_recall)
    asked = sum(item.tokens for item in said if item.is_recall)
    received, sent = sizes.received, sizes.sent
    theirs = replace(price, write=sizes.caching.client.write)
    direct = cost(replace(received.expected(price), output=output), theirs)
    if not received.unchanged:  # another conversation may well have cached the deferred tools
        direct -= sent.deferred * (theirs.write - theirs.read)
    ours = cost(replace(sent.expected(price), output=output + asked), price)
    rereads, prompt = sizes.caching.use.warmings, sent.head + before.ledger.tokens
    if now.entry.exchange:
        rereads += len(set(now.transcript.recalls[len(before.transcript.recalls) :]))
    ours += rereads * cost(Usage(prompt, prompt), price)
    saved = old.saved + round(direct - ours)
    staked = (old.staked and old.saved < 0) or now.ledger.last.checkpoint in ("pays", "price")
    return RunningAccount(old.direct + round(direct), saved, staked)

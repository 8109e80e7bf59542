"""`Item`: one block of a message, in a form that is the same for every protocol."""

from enum import StrEnum

import xxhash
from msgspec import Struct
from propcache.api import cached_property

from ecoclaw_policies.history import calls, harness
from ecoclaw_policies.history.files import FileUse, file_name, use_of
from ecoclaw_policies.text import tokens

FRAMING_TOKENS = 4  # about what a provider adds around each message
RECALL_TOOL = "ecoclaw_recall"
LOAD_TOOL = "ecoclaw_load_tools"
NOT_RUN = "[ecoclaw: error: this call was not run"  # how our answer to a withheld call begins


def utf8(text: str) -> bytes:
    """Encode text that may hold a lone surrogate, as clients' does."""
    return text.encode("utf-8", "surrogatepass")


class Kind(StrEnum):
    SYSTEM = "system"  # also whatever a protocol cannot place, since this kind is never touched
    USER = "user"
    PROSE = "assistant"
    REASONING = "reasoning"
    CALL = "call"
    RESULT = "result"


FROM_MODEL = frozenset({Kind.PROSE, Kind.REASONING, Kind.CALL})


class Item(Struct, eq=False, dict=True):
    """One block of a message. A call's text is its arguments, as the model wrote them."""

    kind: Kind
    text: str = ""
    call_id: str = ""
    tool: str = ""  # a result has it only where it may lack its call's id
    opaque: str = ""  # a digest of content that is not text, such as an image
    unread_tokens: int = 0  # a guess at what the model is charged for beyond the text
    signed: bool = False  # it is signed thinking, or the first item of a message that carries some
    reasoned: bool = False  # its message carries reasoning, or a place for some, that is no item
    thought: bool = False  # it is opaque, but only reasoning, and so may leave with its step
    failed: bool = False  # a result that its protocol flags as an error
    images: int = 0  # these two are set if nothing else in it is opaque
    documents: int = 0  # PDFs and other files
    about: str = ""  # what can be read of opaque content: a file's name, a search, a mouse click
    searched: bool = False  # it is a search that the provider ran, or that search's results
    cites: bool = False  # it has citations, which are valid only while their sources are shown
    relayed: bool = False  # it is in the user's role, but a tool's image or file, or its caption
    for_code: bool = False  # a call made by running code, or its result, which no model reads
    running: bool = False  # a result that says that more will follow for its call
    starts: str = ""  # the id of a tool or program that the provider starts to run here
    ends: str = ""  # ... and of one that ends here
    tool_query: str | None = None  # the arguments of a call to a provider's own tool search
    expires: bool = False  # a system message that is hidden once a user message follows it
    speaker: str = ""  # the `name` of its message, as in a group chat
    in_prose: bool = False  # a result that came in the user's role, for a call written in text

    @property
    def kind_as_read(self) -> Kind:
        return Kind.USER if self.in_prose else self.kind

    @cached_property
    def tokens(self) -> int:
        return self.tokens_as(self.text)

    def tokens_as(self, text: str) -> int:
        if self.for_code:
            return FRAMING_TOKENS
        return tokens.count(self.tool + text) + self.unread_tokens + FRAMING_TOKENS

    @cached_property
    def digest(self) -> bytes:
        return xxhash.xxh3_128_digest(utf8(self.text))

    @cached_property
    def plain(self) -> str:
        """The text as a person would read it: a call's arguments without their JSON escapes."""
        return (calls.values(self.text) if self.kind is Kind.CALL else self.text) or self.about

    @property
    def media(self) -> int:
        return self.images + self.documents

    @cached_property
    def files(self) -> list[str]:
        """The files that a call names, without their folders, which are spelt many ways."""
        named = calls.paths(self.text) if self.kind is Kind.CALL else []
        return list(map(file_name, named))

    @cached_property
    def file_use(self) -> FileUse:
        return use_of(self.tool, self.text)

    @cached_property
    def names_in_use(self) -> tuple[str, ...]:
        """The files whose text a call reads or changes, without their folders."""
        return tuple(map(file_name, self.file_use.read | self.file_use.changed))

    @cached_property
    def effect(self) -> calls.Effect:
        return calls.effect(self.tool, self.text)

    @cached_property
    def reads_file(self) -> bool:
        return calls.reads_file(self.tool, self.text)

    @cached_property
    def request(self) -> str:
        """What the user wrote here, less the harness's additions."""
        return harness.users_words(self.text) if self.kind is Kind.USER and not self.relayed else ""

    @cached_property
    def instructs(self) -> bool:
        if self.kind is Kind.USER:
            return harness.holds_instructions(self.text)
        return self.kind is Kind.SYSTEM and not self.expires

    @property
    def is_recall(self) -> bool:
        """Whether it calls the recall tool, whose name some clients prefix."""
        return self.kind is Kind.CALL and self.tool.endswith(RECALL_TOOL)

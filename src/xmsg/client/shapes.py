"""The results of `Client`'s calls, which are the JSON of docs/protocol.md."""

from typing import NotRequired, TypedDict


class Identity(TypedDict):
    address: str
    kind: str
    harness: str | None
    title: str
    cwd: str | None
    branch: str | None


class Recipient(Identity):
    status: str
    access: NotRequired[str]
    reason: NotRequired[str]
    name: NotRequired[str]
    started_by: NotRequired[str]
    attach: NotRequired[str]
    repository: NotRequired[str | None]
    queued: NotRequired[int]
    target: NotRequired[str]


class Step(TypedDict):
    action: str
    command: str


class Need(TypedDict):
    id: str
    kind: str
    address: str
    target: str
    harness: str | None
    title: str
    reason: str
    message_ids: list[str]
    steps: list[Step]
    at: NotRequired[str]
    asks: NotRequired[bool]


class Needs(TypedDict):
    needs: list[Need]


class Listing(TypedDict):
    you: str | None
    recipients: list[Recipient]
    left_out: NotRequired[int]
    silent: NotRequired[list[str]]
    stopped: NotRequired[bool]
    needs: NotRequired[list[Need]]


class Accepted(TypedDict):
    message_id: str
    address: str
    state: str
    recipient_status: str
    outcome: NotRequired[str]
    reason: NotRequired[str]
    ended: NotRequired[str]
    harness: NotRequired[str]
    title: NotRequired[str]
    answer: NotRequired[str | None]  # from `ask`
    as_user: NotRequired[bool]
    consultant: NotRequired[bool]
    note: NotRequired[str]


_From = TypedDict("_From", {"from": str})


class Answer(_From):
    message_id: str
    text: str | None
    source: str
    from_harness: NotRequired[str]
    from_title: NotRequired[str]
    reply_to: NotRequired[str]  # the request that it answers
    asks: NotRequired[bool]
    still_running: NotRequired[str]  # a plain answer was given while this still ran, and a reply may follow
    unfinished: NotRequired[bool]  # its model stopped in the middle


class Skipped(TypedDict):
    address: str
    reason: str


class Sent(TypedDict):
    messages: list[Accepted]
    replies: list[Answer]
    ended: NotRequired[str]
    outcome: NotRequired[str]
    reason: NotRequired[str]
    skipped: NotRequired[list[Skipped]]
    left_out: NotRequired[int]
    stopped: NotRequired[bool]
    note: NotRequired[str]


class Worker(Sent):
    address: str
    cwd: str | None
    branch: str | None


class Named(TypedDict):
    address: str
    name: str


class Allowed(TypedDict):
    passes: int
    told: list[str]
    next_prompt: NotRequired[bool]


class Revoked(TypedDict):
    address: str
    partners: list[str]


class Started(Worker):
    attach: str
    blocked: NotRequired[str]
    left_behind: NotRequired[list[str]]
    faults: NotRequired[list[str]]


class Closed(Worker):
    uncommitted: NotRequired[list[str]]
    removed: NotRequired[bool]


class Tmux(TypedDict):
    socket: str
    session: str


class Peek(TypedDict):
    address: str
    cwd: str | None
    branch: str | None
    session_status: str
    reason: NotRequired[str]
    pending: NotRequired[str]
    screen: NotRequired[str]
    tmux: NotRequired[Tmux]
    attach: NotRequired[str]


class Replies(Sent):
    state: str  # absent unless it is about one request


class Asked(Sent):
    answer: str | None


_Pass = TypedDict("_Pass", {"pass": int | None})


class _Message(_From):
    message_id: str
    purpose: str
    sent_at: str
    reply_to: NotRequired[str]
    about: NotRequired[str]
    audience: NotRequired[str]
    asks: NotRequired[bool]
    urgent: NotRequired[bool]
    quiet: NotRequired[bool]


class Mail(_Message):
    text: str
    from_title: NotRequired[str]


class Inbox(TypedDict):
    address: str
    messages: list[Mail]
    left: int
    ended: NotRequired[str]
    note: NotRequired[str]


class Obstacle(TypedDict):
    kind: str
    reason: str
    next_step: NotRequired[str]


class Cost(TypedDict):
    seconds: float
    input_tokens: int
    output_tokens: int


class Record(_Message, _Pass):
    cost: NotRequired[Cost]
    to: str
    state: str
    outcome: str | None
    reason: str | None
    confirmed: bool
    fingerprint: str
    updated_at: str
    expires_at: str
    from_harness: str | None
    from_title: str
    to_harness: str | None
    to_title: str
    chain: str | None
    plain_answer: NotRequired[bool]
    still_running: NotRequired[str]
    unfinished: NotRequired[bool]
    obstacle: NotRequired[Obstacle]  # only from `show`
    text: NotRequired[str | None]
    answer: NotRequired[str | None]


_With = TypedDict("_With", {"with": str}, total=False)


class Log(_With):
    messages: list[Record]
    chains: dict[str, int]
    older: NotRequired[str]
    unreadable: NotRequired[list[str]]


class Switches(TypedDict):
    node: str
    enabled: bool
    stopped: bool
    stopped_by: str | None
    passes: int
    settings_fault: str | None


class Session(Recipient):
    has_tools: bool
    held: list[str]
    one_shot: bool


class DaemonStatus(Switches):
    version: str
    build: str
    pid: int
    socket: str
    database: str
    faults: dict[str, str]
    harness_pids: list[int]
    sessions: list[Session]
    needs: list[Need]

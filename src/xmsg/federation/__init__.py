"""Mail between nodes.

Mail for `X@desk` is an ordinary message that stays open here while a copy, a *letter*, crosses to desk. Desk queues it
as its own and sends *reports* of its state back. A *handoff* readdresses parked mail to the peer on which its
conversation was resumed, and from there it is such mail too.

Nothing relies on a frame arriving once. Each side writes to disk before it speaks, repeats itself until it is heard,
and knows a repeat by the message's id and its *hop*, which counts the crossings.

    service     the wiring, and reactions       peers, pairing    whom this node trusts
    outbound    letters going out               inbound           letters coming in
    reports     states and resets, both ways    handoff           conversations that move
    remote      the bus's questions to peers    handlers          answers to peers' frames
    frames      what nodes say                  network, links/   mutual TLS, NATS, and any command
    sender      the task that speaks to a peer  introductions     pairing over a command

Only `keys` and the links import cryptography, aiohttp or nats, and they are loaded when they are first needed.
"""

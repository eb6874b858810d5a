"""The adapter for every harness that has a plugin."""

from collections.abc import Container, Iterable, Sequence

from xmsg.bus.ports import UNCLEAR, Adapter, Channel, Evidence, Host, Identity, Launch, Rendered, Started, Unreachable
from xmsg.client import shipped
from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.harness import Harness, SessionInfo
from xmsg.core.messages import Offer, Process
from xmsg.harnesses import registry
from xmsg.harnesses.folders import Folders
from xmsg.harnesses.plugin import start
from xmsg.harnesses.plugin.frames import PROTOCOL, REMEDY, Feature, Progress, Session, Traced, parse_attach
from xmsg.harnesses.plugin.plugins import Declined, Plugin, Plugins
from xmsg.harnesses.plugin.record import Mark, PluginFollower, Records

_SHIPPED: dict[str, start.Program] = {one.harness.name: one for one in registry.exported("program", "PROGRAM")}
_STAMP = "xmsg/session"
_NOTES_ROOM = 100_000  # characters of notes that go with one prompt
_ANNOUNCEMENT_TIMEOUT = 2.0  # seconds by which a call may overtake its session's announcement


class PluginAdapter(Adapter):
    name = "plugin"

    def __init__(self, host: Host) -> None:
        self._host = host
        self._plugins = Plugins()
        self._records = Records(self._plugins)
        self._reported: dict[Process, dict[str, Session]] = {}
        self._troubles: dict[Process, str] = {}
        self._starter = start.Starter(self._plugins, _SHIPPED)
        self.harnesses: Sequence[Harness] = [program.harness for program in _SHIPPED.values()]

    async def refresh(self, info: SessionInfo | None = None) -> None:
        """Plugins announce each change as it happens, and decline a delivery that crosses one.

        So a look at all of them only repairs what a fault of the daemon's has lost.
        """
        for process in () if info else list(self._plugins.by_process):
            self._report(process)

    async def attach(self, evidence: Evidence, fields: Json, channel: Channel) -> None:
        hello = parse_attach(fields)
        process = next((one for one in evidence.ancestry if hello.pid in (None, one.pid)), None)
        if not process:
            raise Refusal(Code.BAD_REQUEST, "The harness's process is not the plugin's own or an ancestor.", REMEDY)
        plugin = Plugin(hello, process, channel, self._changed)
        await channel.send({"status": "ok", "protocol": PROTOCOL})
        if plugin.harness.name in _SHIPPED:  # so that its sessions can be resumed once it has gone
            Folders(plugin.harness.name).add({shipped.table(plugin.harness.name)["variable"]: plugin.folder})
        try:
            with self._plugins.attached(plugin):
                self._came_or_went(plugin)
                await plugin.serve()
        finally:
            self._came_or_went(plugin)

    def _came_or_went(self, plugin: Plugin) -> None:
        served = (*(program.harness for program in _SHIPPED.values()), *(one.harness for one in self._plugins.all))
        self.harnesses = list({harness.name: harness for harness in served}.values())
        self._report(plugin.process)

    def _changed(self, plugin: Plugin, sessions: list[Session] | None) -> None:
        if sessions is None or len(self._plugins.by_process[plugin.process]) > 1:  # another may have them too
            self._report(plugin.process)
            return
        for session in sessions:
            if session != self._reported[plugin.process][session.id]:
                self._reported[plugin.process][session.id] = session
                self._host.update(plugin.info(session))
                self._host.changed(session.id)
        self._plugins.changed()

    def _report(self, process: Process) -> None:
        plugins, before = self._plugins.by_process.get(process, []), self._reported.pop(process, {})
        live = {key: plugin for plugin in plugins[::-1] for key in plugin.sessions}
        if sessions := {key: plugin.sessions[key] for key, plugin in live.items()}:
            self._reported[process] = sessions
        self._host.report([plugin.info(sessions[key]) for key, plugin in live.items()], of=process)
        self._troubles.pop(process, None)
        if troubled := next((one for one in plugins if one.trouble), None):
            self._troubles[process] = f"{troubled.harness.label}: {troubled.trouble}"
        self._host.fault(next(iter(self._troubles.values()), ""))
        for key, session in sessions.items():
            if session != before.get(key):
                self._host.changed(key)
        self._plugins.changed()

    def processes(self) -> Container[Process]:
        return self._plugins.by_process

    def attached(self) -> Iterable[Process]:
        return {plugin.process for plugin in self._plugins.all if Feature.SERVICE not in plugin.features}

    async def identify(self, evidence: Evidence) -> Identity | None:
        """A call may come before the news of its session, or before its plugin is back after a restart."""
        if not _is_early(identity := self._named(evidence)):
            return identity
        timeout = max(_ANNOUNCEMENT_TIMEOUT if _STAMP in evidence.meta else 0, self._plugins.return_time_left())
        await self._plugins.until(lambda: not _is_early(self._named(evidence)) or None, timeout)
        return self._named(evidence)

    def _named(self, evidence: Evidence) -> Identity | None:
        """Under an attached plugin's process only its own variable counts, since others' are inherited."""
        process, stamp = evidence.nearest(self.processes()), evidence.meta.get(_STAMP)
        if process:
            plugins = self._plugins.by_process[process]
            if Feature.SERVICE in plugins[0].features:
                return self._served_by(plugins[0], str(stamp or evidence.env.get(plugins[0].session_variable)))
        else:
            plugins = self._plugins.all if stamp or self._plugins.session_variables.keys() & evidence.env.keys() else []
        named = [one.identify(str(key)) for one in plugins if (key := stamp or evidence.env.get(one.session_variable))]
        is_agent = named if process else stamp or any(one.session_variable in evidence.env for one in _SHIPPED.values())
        return next(filter(None, named), UNCLEAR if is_agent else None)

    def _served_by(self, service: Plugin, agent_id: str) -> Identity:
        """A service runs the tools and the commands of sessions that other processes of its harness announce."""
        found = (one.identify(agent_id) for one in self._plugins.all if one.harness.name == service.harness.name)
        identity = next(filter(None, found), None)
        return identity._replace(through=service.process) if identity else UNCLEAR

    async def mark(self, info: SessionInfo, child: str = "") -> Json:
        session = self._reported.get(info.process, {}).get(info.conversation)
        places = {"": session.mark} | {one.id: one.mark for one in session.subagents} if session else {}
        folder = next((plugin.folder for plugin in self._plugins.of(info.harness.name, info.process)), "")
        return Mark(info.harness.name, child, places.get(child, ""), folder)._asdict()

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        own = self._plugins.of(info.harness.name, info.process)
        if not (plugin := next((one for one in own if info.conversation in one.sessions), None)):
            raise Unreachable("its plugin has gone")
        try:
            ack = await plugin.ask(
                "deliver",
                Traced,
                session=info.conversation,
                message_id=rendered.message_id,
                text=rendered.text,
                sender=rendered.sender,
                as_user=rendered.as_user,
                urgent=rendered.is_urgent,
                **({"quiet": True} if rendered.is_quiet else {}),
            )
        except Declined:
            raise
        except Unreachable:
            return  # it may have been taken, so the record decides
        if ack.trace().seen and ack.confirmed:
            self._records.acked.append(rendered.message_id)

    async def hook(self, evidence: Evidence, event: str, payload: Json) -> Json:
        """A plugin fetches the notes for a turn that follows another at once. The turn waits, so this does not."""
        if event != "notes":
            raise Refusal(Code.BAD_REQUEST, "A plugin's only hook is `notes`.", REMEDY)
        identity = self._named(evidence)
        if not (identity and identity.info) or identity.child:
            return {"text": ""}
        room = min(_NOTES_ROOM, identity.info.harness.max_chars)
        return {"text": await self._host.take_notes(identity.info, room)}

    def follow(self, message_id: str, offer: Offer) -> PluginFollower:
        return PluginFollower(self._records, message_id, offer)

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        try:
            return (await self._records.trace(message_id, offer, withdraw=True)).state is not Progress.PENDING
        except Unreachable:
            return False

    def check_starter(self, info: SessionInfo, evidence: Evidence) -> None:
        """The plugin asks before its tool runs. Only a guarded session is sure to ask about a shell command."""
        if info.harness.name in _SHIPPED and _STAMP not in evidence.meta and info.access is not Access.GUARDED:
            detail = "Your user must be asked before you start an agent, and a shell command does not ask them."
            raise Refusal(Code.DENIED, detail, "Use the xmsg_start tool.")

    async def check_start(self, launch: Launch) -> None:
        await self._starter.check(launch)

    async def start(self, launch: Launch) -> Started:
        return await self._starter.start(launch)

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        await self._starter.close(harness, started, info)


def _is_early(identity: Identity | None) -> bool:
    """A service cannot have a window announce first, so its call may overtake the prompt that began the turn."""
    if identity and identity.info and identity.through and not identity.child:
        return identity.info.status is Status.IDLE
    return identity is UNCLEAR


ADAPTER = PluginAdapter

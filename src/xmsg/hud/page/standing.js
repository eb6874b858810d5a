// The top of the page: how things stand, and Stop and Resume.

import { board } from "./board.js";
import { attempt } from "./complaint.js";
import { byId, h, plural, setAttributes, setList, setRemedy, setText, show } from "./dom.js";

const COUNTED = ["waiting", "held", "unreachable", "busy"];

const stop = byId("stop");

export function setUpStanding() {
  stop.onclick = () => attempt("stop");
}

export function drawStanding() {
  const isStopped = board.isLive && board.switches.stopped;
  const standing = board.away ? "Away" : isStopped ? "Stopped" : board.isDemo ? "Demo" : "Live";
  setAttributes(document.body, { "data-standing": standing.toLowerCase() });
  setText(byId("link"), board.away?.is_silent ? "No answer" : standing);
  setText(byId("census"), board.isLive ? census() : "");
  // Resume is another button in another place, so that a double click on Stop cannot undo it.
  setAttributes(stop, { "aria-disabled": isStopped || !board.isLive });
  setList(byId("banners"), banners(), (banner) => banner.name, bannerView);
}

function census() {
  const sessions = board.present().filter((one) => one.kind === "session" && one.status !== "parked");
  const byStatus = Map.groupBy(sessions, (one) => board.standing(one).status);
  const counts = COUNTED.filter((status) => byStatus.has(status)).map((one) => `${byStatus.get(one).length} ${one}`);
  return [plural(sessions.length, "session"), ...counts].join(", ");
}

function banners() {
  const { away, switches, you } = board;
  if (away?.is_silent) return [{ name: "away", headline: away.detail, text: away.remedy }];
  if (away) {
    const isDaemon = away.error === "unavailable" && !away.isHudGone;
    const headline = isDaemon
      ? "The daemon is away."
      : away.isHudGone
        ? "Disconnected."
        : "The daemon refuses this HUD.";
    const text = `${away.detail} ${away.remedy}${isDaemon ? " This page recovers by itself." : ""}`;
    return [{ name: "away", headline, text }];
  }
  if (!switches) return [];
  return [
    switches.stopped && {
      name: "stopped",
      headline: `${board.name(board.party(switches.stopped_by))} stopped all agent traffic.`,
      text: "Mail is held until you resume, yours too. Agents can write only to you.",
      canResume: board.isPerson,
    },
    !switches.enabled && {
      name: "off",
      headline: "xmsg is switched off.",
      text: "Set `enabled = true` in its config.toml.",
    },
    switches.settings_fault && {
      name: "settings",
      headline: "The old settings still apply.",
      text: switches.settings_fault,
    },
    !board.isPerson && {
      name: "agent",
      headline: `This HUD was started from within ${board.name(you)}, so xmsg treats it as that agent.`,
      text: "It sees only that agent's messages, sends in its name and cannot resume. Run `xmsg hud` in a terminal of your own.",
    },
  ].filter(Boolean);
}

function bannerView() {
  const [headline, text, resume] = [h("strong"), h("span"), h("button.primary", { type: "button" }, "Resume")];
  const element = h("div.banner", {}, h("p", {}, headline, " ", text), resume);
  resume.onclick = async () => (await attempt("resume")) && byId("exchanges-heading").focus();
  function update(banner) {
    setAttributes(element, { "data-name": banner.name });
    setText(headline, banner.headline);
    setRemedy(text, banner.text);
    show(resume, banner.canResume);
  }
  return { element, update };
}

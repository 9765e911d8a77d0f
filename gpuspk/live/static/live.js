// What the live page shows: who talks now, the people, and the timeline of the meeting in view.
"use strict";

const HOLD = 0.6; // seconds for which a name outlasts its voice, so that it does not flicker between words
const noMeeting = () => ({ id: null, duration: 0, turns: [], keep_audio: false, has_audio: false, ended: false });

let bank = { speakers: [] };
let meeting = noMeeting(); // the one in view
let heard = null; // the one that is being listened to,
let stream = null; // and its stream
let now = null; // the newest decision that had a speaker, while it is shown
let also = null; // the same for a second talker
let rows = new Map(); // of the list of people, by name
let shownFace, shownAlso;

const timeline = new Timeline($("timeline"), { view: 60, hint: "Click a turn for its times. Scroll sideways to look back." });
const photoOf = (name) => bank.speakers.find((person) => person.name === name)?.photo;
const canBeNamed = (name) => isUnknown(name) && name !== "unknown"; // a plain `unknown` may be several people
const complain = ({ message }) => say($("notice"), message);

/** Text that is set again is read out again, and a button whose text is replaced loses the click. */
function label(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function showNow() {
  const listening = stream && !stream.muted, name = listening && !stream.down && now?.speaker;
  const state = !listening ? "idle" : stream.down ? "waiting" : !name ? "silent" : isUnknown(name) ? "unknown" : "known";
  const [title, detail, action, onclick] = {
    idle: bank.speakers.length
      ? ["Not listening", meeting.ended ? "This meeting has ended." : "Start listening to see who is speaking."]
      : ["Nobody is enrolled", "Enrol someone, or start listening and name the voices as they come.", "Enrol the first person", () => record(false)],
    waiting: ["No connection", "Names will follow once the server answers."],
    silent: ["Silence", "Nobody is talking."],
    unknown: canBeNamed(name)
      ? ["Unknown voice", `${name} matches nobody who is enrolled.`, "Name this voice", () => edit(name, null, heard.id)]
      : ["Unknown voice", "Listening, to tell it from the others."],
    known: [name, `${percent(now?.confidence)} sure`],
  }[state];
  $("now-detail").textContent = detail;
  const second = (name && also?.speaker !== name && also?.speaker) || null;
  if (second !== shownAlso) $("also").replaceChildren(...(second ? [avatar(second, photoOf(second)), `and ${second}`] : []));
  shownAlso = second;
  const face = JSON.stringify([title, name, photoOf(name)]);
  if (face === shownFace) return;
  shownFace = face;
  $("now").dataset.state = state;
  $("now-name").textContent = title;
  $("face").replaceChildren(name ? avatar(name, photoOf(name)) : element("span", { className: "avatar empty", ariaHidden: "true" }, listening ? "···" : "–"));
  if (name) tinted($("now"), name);
  Object.assign($("now-action"), { hidden: !action, textContent: action ?? "", onclick });
}

/** Lanes for those who have talked; rows for the enrolled and for unknown voices. */
function showPeople(talkers) {
  const people = new Map(bank.speakers.map((person) => [person.name, person]));
  rows = new Map([...people.keys(), ...talkers.filter(canBeNamed)].map((name) => {
    const verb = people.has(name) ? "Edit" : "Name";
    const button = element("button", { type: "button", ariaLabel: `${verb} ${name}`, onclick: () => edit(name, people.get(name), meeting.id) }, verb);
    return [name, personRow(name, photoOf(name), button)];
  }));
  $("people").replaceChildren(...rows.values());
}

function show(everything) {
  const talk = new Map();
  for (const { speaker, start, end } of meeting.turns) talk.set(speaker, (talk.get(speaker) ?? 0) + end - start);
  const talkers = [...talk.keys()].sort((a, b) => (a === "unknown") - (b === "unknown")), before = [...timeline.lanes.keys()];
  const differ = (test) => JSON.stringify(talkers.filter(test)) !== JSON.stringify(before.filter(test));
  if (everything || differ(canBeNamed)) showPeople(talkers);
  if (everything || differ(Boolean)) timeline.setLanes(new Map(talkers.map((name) => [name, photoOf(name)])));
  const total = sum(talk.values());
  for (const [name, row] of rows) row.update(talk.get(name) ?? 0, total);
  timeline.show(meeting.turns, meeting.duration);
  timeline.setTime(meeting === heard ? meeting.duration : null);
  showNow();
  showMeeting();
}

/** Put a revision's turns in place of all that `turns` has from its time on. A speaker's turns that touch are joined. */
function revise(turns, { from, turns: fresh }) {
  const kept = turns.filter(({ start }) => start < from - 1e-3);
  const cut = new Map(kept.filter(({ end }) => end > from - 1e-3).map((turn) => [turn.speaker, Object.assign(turn, { end: from })]));
  for (const turn of fresh) {
    const last = turn.start < from + 1e-3 && cut.get(turn.speaker);
    if (last) {
      last.confidence += ((turn.confidence - last.confidence) * (turn.end - last.end)) / (turn.end - last.start);
      last.end = turn.end;
    } else kept.push(turn);
  }
  return kept;
}

function extend({ heard: duration, revision, now: newest, also: second, keep_audio, problem }) {
  Object.assign(heard, { duration, keep_audio, problem, turns: revise(heard.turns, revision) });
  const held = (shown) => (shown && duration - shown.end <= HOLD ? shown : null);
  [now, also] = [newest?.speaker ? newest : held(now), second ?? held(also)];
  show();
}

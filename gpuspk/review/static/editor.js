// Corrects one meeting. The server saves each correction before the page shows it; docs/review.md has the requests.
"use strict";

const RECENT = 30; // corrections listed at a time
const OWN = `corrections ${data.key}`; // where this tab remembers the ids of those that it made
const keyPath = data.key.split("/").map(encodeURIComponent).join("/");

const order = []; // of the lanes, which keep their places and their keys as talk times change
let state = data;
let listed = RECENT;
let origin = null; // the turn whose times the selection began as
let queue = Promise.resolve(); // requests go one by one, so that answers come in order
let asked = 0; // requests that change something, so far

const own = () => JSON.parse(sessionStorage[OWN] ?? "[]");
const complain = ({ message }) => say($("notice"), message);
const typed = () => $("name").value.trim();
const talker = (name) => state.speakers.find((speaker) => speaker.name.toLowerCase() === name.toLowerCase())?.name;

function setOwn(ids) {
  sessionStorage[OWN] = JSON.stringify(ids);
  $("undo").disabled = !ids.length;
}

/** Its answer holds the turns. The rest takes longer, and is fetched once no other change is waiting. */
function request(method, path, body, then = () => {}) {
  const number = ++asked;
  queue = queue
    .then(() => api(method, path, body))
    .then((answer) => {
      say($("notice"));
      then(answer);
      showState(answer);
    })
    .catch(complain)
    .then(() => void setTimeout(() => number === asked && catchUp(), 100));
}

async function catchUp() {
  const number = asked;
  await queue;
  const whole = await api("GET", `state/${keyPath}`).catch(complain);
  if (!whole || number !== asked) return;
  setOwn(own().filter((id) => whole.corrections.some((known) => known.id === id)));
  showState(whole);
  if (whole.problem) say($("notice"), whole.problem);
}

/** `follow` is the stretch to select once it is done, if the selection has not moved on. */
function correct(correction, follow) {
  const selected = timeline.picked;
  request("POST", `corrections/${keyPath}`, correction, ({ id }) => {
    setOwn([...own(), id]);
    if (follow && timeline.picked === selected) timeline.picked = follow;
  });
}

function undo(id) {
  request("DELETE", `corrections/${keyPath}?id=${encodeURIComponent(id)}`, undefined, () => setOwn(own().filter((other) => other !== id)));
}

/** Once what is under way has its id, undo the latest of this tab's corrections. */
function undoOwn() {
  queue = queue.then(() => {
    const ids = own(), id = ids.pop();
    setOwn(ids);
    if (id) undo(id);
  });
}

function showState(next) {
  const { picked } = timeline, before = state, began = origin;
  state = { ...state, ...next };
  for (const { name } of state.speakers) if (!order.includes(name)) order.push(name);
  state.speakers = state.speakers.toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  const changed = (key) => before === data || (key in next && JSON.stringify(state[key]) !== JSON.stringify(before[key]));
  if (["speakers", "turns", "cues"].some(changed)) {
    showMeeting(state);
    const same = turns.filter(({ start, end }) => start === picked?.start && end === picked.end);
    const stays = picked && !("confidence" in picked) && { start: picked.start, end: picked.end, speaker: talksIn(picked) };
    timeline.select(same.find(({ speaker }) => speaker === picked.speaker) ?? same[0] ?? (stays || null));
    if (stays === timeline.picked && began) showSelection(stays, turns.find((turn) => ["start", "end", "speaker"].every((key) => turn[key] === began[key])) ?? null);
    if (timeline.time !== null) showMoment(timeline.time);
  }
  if (changed("voices")) showVoices();
  if (changed("corrections")) showCorrections();
  showNames();
}

function showVoices() {
  $("voices").innerHTML = state.voices; // the server's template, which escapes every name
  $("unknown").hidden = !$("voices").children.length;
  wireUnknownVoices((_, stretch) => play(stretch));
  wireNaming(() => data.key, (outcome) => catchUp().then(() => say($("notice"), outcome)));
}

function showNames() {
  const names = state.speakers.map(({ name }) => name);
  $("names").replaceChildren(...[...new Set([...names, ...state.enrolled])].map((name) => new Option("", name)), new Option("A new unknown voice", "unknown"));
  $("quick").replaceChildren(...names.slice(0, 9).map((name, index) =>
    tinted(element("button", { type: "button", title: `Give it to ${name}`, onclick: () => give(name) }, element("kbd", {}, `${index + 1}`), element("span", { className: "clip" }, name)), name)));
  showButtons();
}

function showCorrections() {
  $("history").hidden = !state.corrections.length;
  $("corrections").replaceChildren(...state.corrections.slice(-listed).reverse().map(({ id, start, text }) =>
    element("li", { className: "row" },
      element("a", { href: `#t=${start}`, className: "small" }, clock(start)),
      element("span", { className: "grow small" }, text),
      element("button", { type: "button", ariaLabel: `Undo: ${text}`, onclick: () => undo(id) }, "Undo"))));
  $("older").hidden = state.corrections.length <= listed;
}

function showButtons() {
  const { picked } = timeline, other = talker(typed());
  $("tools").hidden = $("quick").hidden = $("close").hidden = !picked;
  $("give").textContent = picked && !turns.includes(picked) ? "Name stretch" : "Name turn";
  $("voice").textContent = other && other !== picked?.speaker ? "Join voices" : "Name voice";
  $("voice").disabled = $("right").disabled = !picked?.speaker;
  $("move").hidden = !origin || picked === origin;
}

/** The speaker of a stretch, if they talk in it. */
function talksIn({ start, end, speaker }) {
  return turns.some((turn) => turn.speaker === speaker && turn.start < end && turn.end > start) ? speaker : undefined;
}

function selection() {
  const { start, end } = timeline.picked;
  return { start, end, speaker: talksIn(timeline.picked) };
}

/** Change the selection's `start` or `end`. */
function trim(side, time) {
  const turn = origin, stretch = { ...selection(), speaker: origin?.speaker ?? timeline.picked.speaker, [side]: +time.toFixed(3) };
  if (!(stretch.start >= 0 && stretch.start < stretch.end)) return showSelection(timeline.picked, turn);
  timeline.select(stretch);
  showSelection(stretch, turn);
}

function showSelection(stretch, turn = turns.includes(stretch) ? stretch : null) {
  origin = turn;
  if (stretch) [$("from").value, $("to").value] = [stretch.start, stretch.end];
  $("chosen").textContent = stretch ? `${stretch.speaker ?? "Everyone"} at ${clock(stretch.start)}` : "Choose a turn, or drag over a stretch.";
  showButtons();
}

function give(name) {
  if (timeline.picked && name) correct({ action: "rename", ...selection(), name });
}

function giveVoice(name) {
  if (timeline.picked?.speaker && name) correct({ action: "rename_voice", voice: timeline.picked.speaker, name });
}

function silence() {
  if (timeline.picked) correct({ action: "not_speech", ...selection() });
}

/** Make the selection's times those of the turn that it began as. */
function moveBoundaries() {
  if (!origin) return;
  const { start, end } = timeline.picked, { speaker } = origin, sides = start >= origin.end ? ["end", "start"] : ["start", "end"];
  const moves = sides.map((side) => [origin[side], timeline.picked[side]]).filter(([time, to]) => time !== to);
  for (const [time, to] of moves) correct({ action: "move_boundary", speaker, time, to }, { start, end, speaker });
}

function withName(act) {
  return (event) => {
    event.preventDefault();
    if (!typed()) return $("name").focus();
    act(typed());
    $("name").value = "";
    timeline.scroller.focus({ preventScroll: true });
  };
}

const KEYS = {
  n: () => nextDoubtful(),
  p: () => nextDoubtful(-1),
  r: () => timeline.step(0),
  y: () => give(timeline.picked?.speaker),
  e: () => $("name").focus(),
  x: silence,
  z: undoOwn,
  "[": () => timeline.picked && trim("start", $("audio").currentTime),
  "]": () => timeline.picked && trim("end", $("audio").currentTime),
  b: moveBoundaries,
  k: () => ($("audio").paused ? $("audio").play().catch(() => {}) : $("audio").pause()),
};

onkeydown = (event) => {
  const key = event.key.toLowerCase(), control = (event.ctrlKey && !event.altKey) || event.metaKey; // AltGr types [ and ]
  if (event.target.matches("input:not([type=range])")) return void (key === "escape" && timeline.scroller.focus());
  const action = /^[1-9]$/.test(key) ? () => give(state.speakers[key - 1]?.name) : KEYS[key];
  if (!action || (control && key !== "z") || (event.repeat && !"np".includes(key))) return;
  event.preventDefault();
  action();
};

const { onPick } = timeline;
timeline.onPick = (stretch) => {
  const seconds = stretch.end - stretch.start;
  if (seconds * timeline.scale < 2 * GRIP) timeline.zoom((seconds * timeline.scale) / (6 * GRIP)); // so that its edges can be taken
  onPick(stretch);
};
timeline.onSelect = (stretch) => showSelection(stretch);
dragOn(timeline, {
  trim,
  moved: moveBoundaries,
  selected: (stretch) => timeline.pick({ ...stretch, speaker: talksIn(stretch) }),
});
$("editor").onsubmit = withName(give);
$("voice").onclick = withName(giveVoice);
$("name").oninput = showButtons;
$("from").onchange = ({ target }) => trim("start", target.valueAsNumber);
$("to").onchange = ({ target }) => trim("end", target.valueAsNumber);
$("from").onkeydown = $("to").onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), timeline.scroller.focus());
$("right").onclick = KEYS.y;
$("silence").onclick = silence;
$("move").onclick = moveBoundaries;
$("undo").onclick = undoOwn;
$("next").onclick = KEYS.n;
$("close").onclick = () => timeline.select(null);
$("older").onclick = () => {
  listed *= 4;
  showCorrections();
};
onfocus = catchUp; // another tab may have corrected it
setOwn(own());
showState({});
say($("notice"), data.problem ?? "");
showSelection(timeline.picked);

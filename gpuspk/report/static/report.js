// The report of one meeting.
"use strict";

const GROUP = 120; // seconds of lines that are laid out together
const HINT = matchMedia("(pointer: coarse)").matches
  ? "Tap a turn to hear it."
  : "Click a turn to hear it. Ctrl + wheel zooms; the arrow keys step through the turns.";

let turns, lines, plan, current;
let rows = new Map(); // of the list of lines, by what they show
let place = 0; // the second from which the next doubtful turn is looked for
let placeTimer = null;

const groups = Array.from({ length: data.duration / GROUP + 1 }, () => $("lines").appendChild(element("div")));
const player = new Player((time) => {
  if (!$("audio").paused) timeline.reveal(time);
  const moved = (!$("audio").paused || $("audio").seeking) && Math.abs(time - place) > 0.01; // the player rounds times
  if (moved && !player.stretch) setPlace(time);
  showMoment(time);
});
const timeline = new Timeline($("timeline"), {
  view: data.duration,
  hint: data.turns.length ? HINT : "Nobody talks in this recording.",
  onPick(stretch) {
    setPlace(stretch.start);
    play(stretch);
  },
});

/** Show the `speakers`, `turns` and `cues` of `meeting`, as page.py gives them. */
function showMeeting(meeting) {
  turns = meeting.turns.map(([start, end, speaker, confidence, person]) => ({ start, end, speaker, confidence, person }));
  lines = meeting.cues ? meeting.cues.map(([start, end, speaker, text]) => ({ start, end, speaker, text })) : turns;
  plan = data.room && new FloorPlan($("floor"), data.room, turns);
  showTalkTime(meeting.speakers);
  showLines();
  const doubts = turns.filter(isDoubtful).length;
  Object.assign($("doubtful"), { hidden: !doubts, textContent: `Next doubtful turn (${doubts})` });
  $("counts").textContent = `${counted(meeting.speakers.length, "speaker")} · ${counted(turns.length, "turn")}`;
  timeline.setLanes(new Map(meeting.speakers.map(({ name, photo }) => [name, photo])));
  timeline.show(turns, data.duration);
}

/** Groups out of view are not laid out, and rows that have not changed are kept, so a long meeting stays quick. */
function showLines() {
  const old = rows, due = groups.map(() => []);
  rows = new Map();
  for (const line of lines) {
    let key = `${line.start} ${line.end} ${line.speaker} ${line.text ?? line.confidence}`;
    while (rows.has(key)) key += " again";
    rows.set(key, (line.row = old.get(key) ?? lineRow(line)));
    line.row.line = line;
    (due[Math.floor(line.start / GROUP)] ?? due.at(line.start < 0 ? 0 : -1)).push(line.row);
  }
  for (const [key, row] of old) if (!rows.has(key)) row.remove();
  groups.forEach((group, index) => {
    due[index].reduceRight((next, row) => (row.parentNode ? row : group.insertBefore(row, next)), null);
    group.style.setProperty("--lines", due[index].length);
  });
}

function lineRow(line) {
  const { start, end, speaker, text, confidence } = line;
  const doubt = isDoubtful(line) ? [element("span", { className: "tag" }, "doubtful")] : [];
  const row = element("button", { type: "button", className: "line", onclick: () => timeline.pick(row.line) },
    element("span", { className: "soft small" }, clock(start)),
    element("b", { className: "clip" }, speaker ?? ""),
    element("span", { className: data.cues ? "" : "soft", dir: "auto" }, text ?? `${(end - start).toFixed(1)} s, ${percent(confidence)} sure`, ...doubt));
  return speaker ? tinted(row, speaker) : row;
}

function play(stretch) {
  if (data.recording) player.play(stretch);
  timeline.reveal(stretch.start);
  showMoment(stretch.start);
}

function showMoment(time) {
  timeline.setTime(time);
  showRoom(time);
  const row = lines.findLast(({ start, end }) => start <= time + 0.01 && time < end)?.row;
  if (!row || row === current) return;
  if (current) current.ariaCurrent = null;
  (current = row).ariaCurrent = "true";
  const list = $("lines"), above = row.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (above < 0 || above + row.offsetHeight > list.clientHeight) list.scrollTop += above - list.clientHeight / 3;
}

function showRoom(time) {
  if (!plan) return;
  plan.show(time);
  $("moment").value = time;
  $("moment-text").textContent = $("moment").ariaValueText = clock(time);
}

/** The address holds the place, so that a reload finds it. Browsers limit how often it may change. */
function setPlace(time) {
  place = time;
  const keep = () => {
    clearTimeout(placeTimer);
    placeTimer = null;
    history.replaceState(null, "", `#t=${+place.toFixed(3)}`);
  };
  if (time === timeline.picked?.start) keep();
  else placeTimer ??= setTimeout(keep, 500);
}

/** Pick the doubtful turn after the place or, with a `step` of -1, before it. The end leads back to the start. */
function nextDoubtful(step = 1) {
  const at = turns.indexOf(timeline.picked), here = at >= 0 && turns[at].start === place;
  const beyond = (turn, index) => (here ? step * (index - at) > 0 : step > 0 === turn.start >= place);
  const find = (wanted) => (step > 0 ? turns.find(wanted) : turns.findLast(wanted));
  timeline.pick(find((turn, index) => isDoubtful(turn) && beyond(turn, index)) ?? find(isDoubtful));
}

/** Go to the `#t=SECONDS` of the address, in silence. */
function followAddress() {
  const time = Number(location.hash.match(/^#t=([\d.]+)$/)?.[1]);
  if (!(time <= data.duration)) return;
  player.seek((place = time));
  timeline.select(turns.find(({ start }) => start === time) ?? null);
  timeline.reveal(time);
  showMoment(time);
}

showMeeting(data);
wireUnknownVoices((_, stretch) => play(stretch));
if (data.recording) player.load(data.recording);
$("doubtful").onclick = () => nextDoubtful();
if (plan) $("moment").oninput = ({ target }) => {
  const time = target.valueAsNumber;
  player.seek(time);
  setPlace(time);
  timeline.reveal(time);
  showMoment(time);
};
showRoom(turns.length ? (turns[0].start + turns[0].end) / 2 : 0);
followAddress();
onhashchange = followAddress;

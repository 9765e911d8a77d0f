// Listening, and the meetings. The server holds them, and the address names the one in view, so a reload finds it again.
"use strict";

const POLL = 1500; // milliseconds between looks at what other tabs and programs have changed
const BEHIND = 3; // seconds of unconfirmed audio that are worth a word

let seen = {}; // the server's `changes` as of the last look
let looking = Promise.resolve();
let wanted = location.hash.slice(1); // the id of the meeting that is to be in view
let awaitedReport = null; // the id of the meeting that this tab has ended

const startedAt = ({ started }) => new Date(started).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
const amount = (seconds) => (seconds < 60 ? `${Math.max(1, Math.round(seconds))} s` : `${clock(seconds)} min`);

/** A choice about storing audio is remembered, even through a reload, until the server has confirmed it. */
const choice = {
  of: (id) => JSON.parse(sessionStorage.getItem(`keep ${id ?? ""}`)),
  set: (id, on) => sessionStorage.setItem(`keep ${id ?? ""}`, on),
  forget: (id) => sessionStorage.removeItem(`keep ${id ?? ""}`),
  confirm({ id, keep_audio, problem, ended }) {
    if (ended || keep_audio === choice.of(id) || (problem && !keep_audio)) choice.forget(id);
  },
};

function showMeeting() {
  const { id, ended, has_audio, report = {} } = meeting, elsewhere = stream && meeting !== heard;
  label($("listen"), stream && !stream.muted ? "Pause" : stream || (id && !ended) ? "Resume" : "Start listening");
  $("listen").disabled = Boolean(stream?.ending);
  $("elsewhere").hidden = !elsewhere || !heard.id || stream.muted;
  if (elsewhere && heard.id) label($("elsewhere-text"), `Still listening to the meeting of ${startedAt(heard)}, now at ${clock(heard.duration)}.`);
  say($("problem"), heard?.problem ?? meeting.problem ?? "");
  for (const kind of ["rttm", "json", "wav"]) $(kind).href = `api/meetings/${id}/download/${kind}`;
  $("downloads").hidden = $("actions").hidden = !id;
  $("wav").hidden = !has_audio;
  Object.assign($("keep"), { checked: choice.of(id) ?? meeting.keep_audio, disabled: ended });
  $("end").hidden = ended && !(has_audio && ["none", "failed"].includes(report.state));
  label($("end"), ended ? "Make the report" : "End meeting");
  $("delete").disabled = meeting === heard;
  Object.assign($("report"), { hidden: report.state !== "ready", href: report.url ?? "" });
  say($("report-state"), { working: "Going through the stored audio again, for the report…", failed: `The report failed. ${report.problem}` }[report.state]);
  if (id === awaitedReport && report.state === "ready") {
    awaitedReport = null;
    if (!stream && !document.querySelector("dialog[open]")) location.assign(report.url);
  }
}

function showLink() {
  const { down, waiting = 0, lost } = stream ?? {};
  const state = down ? "The server does not answer. Reconnecting." : waiting > BEHIND ? "The server is behind." : "";
  const kept = waiting >= BACKLOG ? `This page is full, with ${amount(waiting)} of audio: what is said now is lost.` : `This page holds ${amount(waiting)} of audio for it. Keep it open.`;
  $("link").hidden = !state;
  label($("link-state"), state);
  label($("link-detail"), waiting ? kept : "");
  if (lost) sayLost(lost);
  showNow();
}

function sayLost(seconds) {
  say($("lost"), seconds >= 0.5 ? `${amount(seconds)} of audio did not reach the server. The meeting’s timeline leaves that out.` : "");
}

/** Without the token, which a cookie has by now. */
function setAddress() {
  history.replaceState(null, "", location.pathname + (isSecureContext ? "" : location.search) + (wanted && `#${wanted}`));
}

function view(state) {
  meeting = state;
  wanted = state.id ?? "";
  setAddress();
  $("meetings").value = wanted;
  show(true);
}

/** Fetch whatever has changed on the server: the bank, the list of meetings, and the meeting that is wanted in view. */
function refresh() {
  return (looking = looking.catch(() => {}).then(look));
}

async function look() {
  const id = wanted, changes = await api("GET", `changes?${new URLSearchParams({ meeting: id })}`);
  const changed = (part) => JSON.stringify(changes[part]) !== JSON.stringify(seen[part]);
  if (changed("bank")) {
    bank = await api("GET", "bank");
    bank.speakers.forEach(({ name }) => colour(name));
    show(true);
  }
  if (changed("meetings")) {
    const options = (await api("GET", "meetings")).map((known) => new Option(startedAt(known), known.id));
    const list = (own) => JSON.stringify(own.map(({ value }) => value));
    if (list(options) !== list([...$("meetings").options].slice(1))) $("meetings").replaceChildren(new Option("New meeting", ""), ...options);
    $("meetings").value = wanted;
  }
  if (id && id !== heard?.id && (id !== meeting.id || changed("bank") || changed("meeting") || choice.of(id) !== null)) {
    const on = choice.of(id), request = on === null ? api("GET", `meetings/${id}`) : api("PATCH", `meetings/${id}`, { keep_audio: on });
    const state = await request.catch((error) => {
      if (!error.status) throw error;
      complain(error);
      return noMeeting();
    });
    choice.confirm(state);
    if (id === wanted && id !== heard?.id) view(state);
  }
  seen = changes;
}

function stopListening() {
  if (stream.query.rate) sayLost(stream.lost + stream.waiting);
  stream.stop();
  stream = heard = now = also = null;
  sessionStorage.removeItem("listening");
  seen.meeting = undefined;
  showLink();
  show();
}

/** Listen to the meeting `state`, or begin a new one. */
function listen(state) {
  heard = state;
  const own = (stream = new MeetingStream(state.id, {
    decisions: extend,
    link: showLink,
    meeting(state) {
      if (!heard.id && choice.of(null) !== null) choice.set(state.id, choice.of(null));
      if (!heard.id) choice.forget(null);
      choice.confirm(Object.assign(heard, state));
      if (!own.muted) sessionStorage.listening = state.id;
      if (meeting === heard) view(heard);
      if (state.ended) stopListening();
      refresh().catch(() => {});
    },
    paused: () => own.muted && !own.waiting && !own.ending && stopListening(),
    closed(reason) {
      if (!own.ending || own.waiting) say($("notice"), reason);
      stopListening();
    },
  }));
  if (choice.of(state.id) !== null) own.send({ type: "keep_audio", on: choice.of(state.id) });
  unmute();
}

function unmute() {
  const own = stream;
  say($("notice"));
  own.start().catch((error) => {
    if (own === stream) own.socket ? pause() : stopListening();
    complain(error);
  });
  if (heard.id) sessionStorage.listening = heard.id;
  show();
}

/** The stream stays until the server has all of its audio. */
function pause(type = "pause") {
  stream.mute();
  stream.send({ type });
  sessionStorage.removeItem("listening");
  show();
}

$("listen").onclick = () => {
  if (stream) return stream.muted ? unmute() : pause();
  if (meeting.ended) view(noMeeting());
  sayLost(0);
  listen(meeting);
};
$("end").onclick = () => {
  if (!meeting.ended && !confirm("End this meeting? It can then be read, but not continued.")) return;
  awaitedReport = meeting.id;
  if (meeting !== heard) return api("POST", `meetings/${meeting.id}/end`).then(refresh).catch(complain);
  stream.ending = true;
  pause("end");
};
$("delete").onclick = () => {
  if (!confirm(`Delete the meeting of ${startedAt(meeting)}, with any stored audio and report? This cannot be undone.`)) return;
  const { id } = meeting;
  view(heard ?? noMeeting());
  api("DELETE", `meetings/${id}`).then(refresh).catch(complain);
};
$("keep").onchange = ({ target: { checked } }) => {
  choice.set(meeting.id, checked);
  if (meeting === heard) stream.send({ type: "keep_audio", on: checked });
  else refresh().catch(complain);
};
$("meetings").onchange = ({ target: { value } }) => {
  wanted = value;
  if (value && value === heard?.id) return view(heard);
  if (value) return refresh().catch(complain);
  if (stream && !stream.muted) pause();
  view(noMeeting());
};
$("back").onclick = () => view(heard);
$("give-up").onclick = () => confirm("Stop listening, and discard the audio that the server has not got?") && stopListening();
$("add").onclick = () => record(false);
$("noise").onclick = () => record(true);
microphone.onLost = (message) => {
  if (stream && !stream.muted) pause();
  $("record").close();
  complain({ message });
};
onbeforeunload = (event) => void (stream?.waiting > BEHIND && event.preventDefault());
onpagehide = () => stream && (sessionStorage.lost = stream.lost + stream.waiting);

async function start() {
  if (!isSecureContext) explainRemotePage();
  sayLost(Number(sessionStorage.lost));
  sessionStorage.removeItem("lost");
  setAddress();
  await refresh().catch(complain);
  const id = sessionStorage.listening;
  const state = id && (id === meeting.id ? meeting : await api("GET", `meetings/${id}`).catch(complain));
  if (state && !state.ended && !stream) listen(state);
  for (;;) {
    await new Promise((wake) => setTimeout(wake, POLL));
    await refresh().catch(() => {}); // a server that is away is looked for again
  }
}

start();

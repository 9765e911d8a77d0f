// Everything that changes the bank: enrolling, the room's noise, naming a voice, renaming and removing.
"use strict";

/** Open a dialog afresh. Returns a function that shows a complaint in it. */
function openDialog(dialog) {
  const complain = (text) => say(dialog.querySelector(".notice"), text);
  dialog.querySelector("form").reset();
  dialog.querySelector(".cancel").onclick = () => dialog.close();
  complain();
  dialog.showModal();
  return complain;
}

/** The chosen photo as the bank would keep it, so that it can go along with the change that it belongs to. */
async function photoIn(input) {
  return input.files[0] && (await api("POST", "photos", input.files[0])).photo;
}

/** The last step of every change to the bank. */
async function finish(dialog, outcome, warnings = []) {
  say($("notice"), [outcome, ...warnings].join(" ").trim());
  await refresh().catch(complain);
  dialog?.close();
}

/** Whether an enrolment whose answer was lost has been made. It waits until the server can say. */
async function wasEnrolled(name, before) {
  const secondsIn = ({ speakers }) => speakers.find((person) => person.name === name)?.seconds ?? 0;
  for (;;) {
    const after = await api("GET", "bank").catch(() => new Promise((wake) => setTimeout(wake, POLL)));
    if (after) return secondsIn(after) > secondsIn(before);
  }
}

/** Record a person until the bar is full of speech or, with `noise`, the room until it is full of seconds. */
function record(noise) {
  const dialog = $("record"), go = $("record-go"), bar = $("record-bar");
  const goal = noise ? bank.noise_seconds : bank.enrol_seconds;
  let stream, saving, left; // `left`: the dialog was closed while saving, which goes on
  $("record-title").textContent = noise ? "Record the room’s noise" : "Enrol a person";
  $("record-help").textContent = noise
    ? "Everyone keeps quiet, with fans and machines running as they do in a meeting."
    : "Talk or read aloud from your usual seat for about a minute, while the others keep quiet. Pauses do not count.";
  $("record-person").hidden = $("record-person").disabled = noise;
  $("record-known").hidden = true;
  $("record-name").oninput = ({ target }) =>
    ($("record-known").hidden = !bank.speakers.some(({ name }) => name === target.value.trim()));
  const complain = openDialog(dialog);

  const show = (seconds) => {
    Object.assign(bar, { max: goal, value: seconds });
    $("record-count").textContent = `${Math.floor(bar.value)} of ${goal} s of ${noise ? "quiet" : "speech"}`;
  };
  const reset = (complaint) => {
    stream?.stop();
    stream = saving = null;
    Object.assign(go, { textContent: "Start recording", disabled: false });
    complain(complaint);
    show(0);
  };
  const refuse = (message) => {
    if (left) {
      stream.stop();
      return say($("notice"), `${saving.failure} ${message}`);
    }
    if (noise || bar.value < goal / 10) return reset(message);
    saving = null;
    complain(message); // the server still has the recording, so another name can be tried
    Object.assign(go, { textContent: "Save", disabled: false });
  };
  const save = async () => {
    const own = stream, name = $("record-name").value.trim().replace(/\s+/g, " ").normalize();
    saving = { name, before: bank, failure: noise ? "The noise was not saved." : `${name} was not enrolled.` };
    own.mute();
    Object.assign(go, { textContent: "Saving…", disabled: true });
    try {
      own.send(noise ? { type: "noise" } : { type: "save", name, photo: await photoIn($("record-photo")) });
    } catch ({ message }) {
      if (own === stream) refuse(message);
    }
  };
  const saved = (name, warnings) => {
    stream.stop();
    saving = null;
    finish(left ? null : dialog, noise ? "The room’s noise is saved." : `${name} is enrolled.`, warnings);
  };
  const handlers = {
    progress({ seconds, speech_seconds, full }) {
      if (left) return;
      show(noise ? seconds : speech_seconds);
      if (!stream.muted && (full || bar.value >= goal)) save();
    },
    saved: ({ name, warnings }) => saved(name, warnings),
    error: ({ message }) => refuse(message),
    async closed(reason) {
      if (saving && !noise && (await wasEnrolled(saving.name, saving.before))) return saved(saving.name);
      (left ? refuse : reset)(reason ?? "The connection to the server was lost. Start again.");
    },
  };
  dialog.onclose = () => {
    if (dialog.open) return;
    left = Boolean(saving);
    if (left) say($("notice"), `Saving ${noise ? "the room’s noise" : saving.name}…`);
    else reset();
  };
  dialog.onsubmit = (event) => {
    event.preventDefault();
    if (stream) return save();
    complain();
    go.textContent = "Save now";
    stream = new Stream("enrol", {}, handlers);
    stream.start().catch(({ message }) => reset(message));
  };
  reset();
}

/** Change the enrolled `person`, or enrol the unknown voice `name` of the meeting `meetingId`. */
function edit(name, person, meetingId) {
  const dialog = $("edit"), complain = openDialog(dialog), controls = dialog.querySelectorAll("button");
  $("edit-title").textContent = person ? `Edit ${name}` : `Who is ${name}?`;
  $("edit-help").textContent = person
    ? `Enrolled from ${clock(person.seconds)} of audio.`
    : "Their recent turns become their enrolment, and the timeline takes the name. An enrolled person’s name adds to that person.";
  $("edit-name").value = person ? name : "";
  $("remove").hidden = !person;
  const attempt = async (request) => {
    let left = false;
    dialog.onclose = () => (left = !dialog.open);
    controls.forEach((control) => (control.disabled = true));
    try {
      const answer = await request();
      await finish(left ? null : dialog, answer?.name ? `${answer.name} is enrolled.` : "", answer?.warnings);
    } catch ({ message }) {
      if (left) say($("notice"), `${name} was not changed. ${message}`);
      else complain(message);
    }
    controls.forEach((control) => (control.disabled = false));
  };
  dialog.onsubmit = (event) => {
    event.preventDefault();
    const typed = $("edit-name").value;
    attempt(async () => {
      // Only what was changed here is sent: another tab may have changed the rest meanwhile.
      const body = { name: person && typed === name ? undefined : typed, photo: await photoIn($("edit-photo")) };
      if (!person) return api("POST", `meetings/${meetingId}/voices/${name}`, body);
      if (body.name !== undefined || body.photo) return api("PATCH", `speakers/${person.id}`, body);
    });
  };
  $("remove").onclick = () => {
    if (confirm(`Remove ${name}, with their recordings and photo? This cannot be undone.`)) attempt(() => api("DELETE", `speakers/${person.id}`));
  };
}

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

/** The last step of every change to a person. The change stands even if the photo is refused. */
async function finish(dialog, { id, warnings = [] }, photo) {
  if (photo) await api("PUT", `speakers/${id}/photo`, photo).catch(({ message }) => warnings.push(`The photo was not saved. ${message}`));
  say($("notice"), warnings.join(" "));
  await refresh();
  dialog.close();
}

/** Record a person until the bar is full of speech or, with `noise`, the room until it is full of seconds. */
function record(noise) {
  const dialog = $("record"), go = $("record-go"), bar = $("record-bar");
  const goal = noise ? bank.noise_seconds : bank.enrol_seconds;
  let stream, saving;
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
  const save = () => {
    saving = true;
    stream.mute();
    stream.send(noise ? { type: "noise" } : { type: "save", name: $("record-name").value });
    Object.assign(go, { textContent: "Saving…", disabled: true });
  };
  const handlers = {
    progress({ seconds, speech_seconds, full }) {
      show(noise ? seconds : speech_seconds);
      if (!saving && (full || bar.value >= goal)) save();
    },
    saved: (answer) => finish(dialog, answer, $("record-photo").files[0]),
    error({ message }) {
      if (noise || bar.value < goal / 10) return reset(message);
      complain(message); // the server still has the recording, so another name can be tried
      Object.assign(go, { textContent: "Save", disabled: false });
    },
    closed: (reason) => reset(reason ?? "The connection to the server was lost. Start again."),
  };
  dialog.onclose = () => dialog.open || reset();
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

/** Change the enrolled `person`, or enrol the unknown voice `name` of this meeting. */
function edit(name, person) {
  const dialog = $("edit"), complain = openDialog(dialog), controls = dialog.querySelectorAll("button");
  $("edit-title").textContent = person ? `Edit ${name}` : `Who is ${name}?`;
  $("edit-help").textContent = person
    ? `Enrolled from ${clock(person.seconds)} of audio.`
    : "Their recent turns become their enrolment, and the timeline takes the name. An enrolled person’s name adds to that person.";
  $("edit-name").value = person ? name : "";
  $("remove").hidden = !person;
  const attempt = async (request, photo) => {
    controls.forEach((control) => (control.disabled = true));
    await request.then((answer) => finish(dialog, answer, photo), ({ message }) => complain(message));
    controls.forEach((control) => (control.disabled = false));
  };
  dialog.onsubmit = (event) => {
    event.preventDefault();
    const body = { name: $("edit-name").value };
    const request = person ? api("PATCH", `speakers/${person.id}`, body) : api("POST", `meetings/${meeting.id}/voices/${name}`, body);
    attempt(request, $("edit-photo").files[0]);
  };
  $("remove").onclick = () => {
    if (confirm(`Remove ${name}, with their recordings and photo? This cannot be undone.`)) attempt(api("DELETE", `speakers/${person.id}`));
  };
}

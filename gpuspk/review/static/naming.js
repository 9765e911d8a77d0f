// Names an unknown voice throughout the archive, from its card.
"use strict";

/** `meetingOf(index)` is the key of the meeting of each card. `done(outcome)` follows a naming, with a sentence to show. */
function wireNaming(meetingOf, done) {
  document.querySelectorAll(".voice").forEach((card, index) => {
    const [form, name, button, notice] = ["form", "input", ".primary", ".notice"].map((part) => card.querySelector(part));
    form.onsubmit = async (event) => {
      event.preventDefault();
      Object.assign(button, { disabled: true, textContent: "Naming…" });
      say(notice);
      try {
        const answer = await api("POST", "names", { meeting: meetingOf(index), voice: card.dataset.voice, name: name.value });
        await done([`${answer.name} is now named in ${counted(answer.meetings, "meeting")}.`, ...answer.warnings].join(" "));
      } catch ({ message }) {
        say(notice, message);
      }
      Object.assign(button, { disabled: false, textContent: "Name everywhere" });
    };
  });
}

// Plays stretches of a recording on this computer, and wires up the cards of unknown voices.
"use strict";

const folders = new Map(); // the addresses that the scripts under .gpuspk/ know, while those are beside the page

/** The address of a {name, url, folder}: see links.py. */
const locate = ({ url, folder }) => (folders.has(folder) ? new URL(url.split("/").at(-1), folders.get(folder)) : new URL(url, location));

class Player {
  audio = $("audio");
  recording = null; // {name, url, folder}
  stretch = null; // what is playing: {start, end}

  constructor(onTime = () => {}) {
    const { audio } = this;
    const follow = () => {
      const time = audio.currentTime;
      if (audio.seeking && Math.abs(time - this.stretch?.start) > 0.01) this.stretch = null; // the listener has moved on
      if (this.stretch && time >= this.stretch.end) {
        audio.pause();
        this.stretch = null;
      }
      onTime(time);
    };
    const animate = () => {
      if (audio.paused) return;
      follow();
      requestAnimationFrame(animate);
    };
    audio.onseeking = audio.ontimeupdate = follow; // a hidden tab has no animation frames
    audio.onplaying = animate;
    audio.oncanplay = () => ($("unplayable").hidden = true);
    audio.onerror = () => this.tryNext();
    $("choose").onchange = ({ target }) => (audio.src = URL.createObjectURL(target.files[0]));
  }

  load(recording) {
    if (recording === this.recording) return;
    this.recording = recording;
    this.untried = [...new Set([locate(recording).href, new URL(encodeURIComponent(recording.name), location).href])];
    $("player").hidden = false;
    $("recording-name").textContent = recording.name;
    this.tryNext();
  }

  tryNext() {
    if (!this.untried.length) return ($("unplayable").hidden = false);
    this.audio.src = this.untried.shift();
    if (this.stretch) this.play(this.stretch);
  }

  play(stretch) {
    this.stretch = stretch;
    this.audio.currentTime = stretch.start;
    this.audio.play().catch(() => {}); // the error event reports a recording that does not load
  }

  /** Move without starting or stopping. */
  seek(time) {
    this.stretch = null;
    this.audio.currentTime = time;
  }
}

const shellQuote = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);

/** A word of a command. A file's path is absolute, since the page knows where it lies. */
function commandWord(word) {
  if (typeof word === "string") return word;
  const path = location.protocol === "file:" ? locate(word).pathname.replace(/^\/(?=\w:)/, "") : `./${word.url}`;
  return new TextDecoder().decode(Uint8Array.from(unescape(path), (byte) => byte.charCodeAt()));
}

/** `play(index, stretch)` plays the sample of the card with that index. */
function wireUnknownVoices(play) {
  document.querySelectorAll(".voice").forEach((card, index) => {
    const [listen, name, copy, command, blank] = [".listen", "input", ".copy", "code", "var"].map((part) => card.querySelector(part));
    listen.onclick = () => play(index, { start: Number(card.dataset.start), end: Number(card.dataset.end) });
    if (!command) return;
    name.oninput = () => {
      command.firstChild.data = `${JSON.parse(card.dataset.words).map(commandWord).map(shellQuote).join(" ")} `;
      blank.textContent = shellQuote(name.value.trim() || "NAME");
      Object.assign(copy, { disabled: !name.value.trim(), textContent: "Copy" });
    };
    copy.form.onsubmit = async (event) => {
      event.preventDefault();
      getSelection().selectAllChildren(command);
      await navigator.clipboard.writeText(command.textContent);
      copy.textContent = "Copied";
    };
  });
}

/** Fill the talk time list from [{name, seconds, photo}]. */
function showTalkTime(speakers) {
  const total = sum(speakers.map(({ seconds }) => seconds));
  $("people").replaceChildren();
  for (const { name, seconds, photo } of speakers) $("people").appendChild(personRow(name, photo)).update(seconds, total);
}

const data = JSON.parse($("data").textContent);

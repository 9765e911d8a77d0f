// The index of an archive.
"use strict";

const PAGE = 200; // meetings listed at a time
const player = new Player();
let shown = PAGE;

function meetingRow({ name, url, duration, talk }) {
  const total = sum(talk.map(([, seconds]) => seconds));
  const who = talk.map(([speaker, seconds]) => `${speaker} ${clock(seconds)}`).join(" · ") || "Nobody talks";
  return element("tr", {},
    element("th", { scope: "row" }, element("a", { href: url }, name)),
    element("td", { className: "soft" }, clock(duration)),
    element("td", {}, shareBar(talk.map(([speaker, seconds]) => [speaker, seconds / total])), element("p", { className: "soft small" }, who)));
}

function showMeetings() {
  const wanted = folded($("filter").value.trim());
  const matches = ({ name, talk }) => [name, ...talk.map(([speaker]) => speaker)].some((text) => folded(text).includes(wanted));
  const meetings = data.meetings.filter(matches);
  $("meetings").replaceChildren(...meetings.slice(0, shown).map(meetingRow));
  Object.assign($("more"), { hidden: meetings.length <= shown, textContent: `Show more (${meetings.length - shown} left)` });
}

showTalkTime(data.speakers);
showMeetings();
$("filter").oninput = showMeetings;
$("more").onclick = () => {
  shown *= 2;
  showMeetings();
};
wireUnknownVoices((index, stretch) => {
  player.load(data.voices[index].recording);
  player.play(stretch);
});

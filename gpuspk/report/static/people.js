// How a speaker looks on every page. Names only ever reach the page as text nodes.
"use strict";

const PALETTE = ["#2f6fde", "#cf4f24", "#12866f", "#9552cf", "#c93a78", "#5f8211", "#0f7fa6", "#a86a00", "#5f62d9", "#a1554d"];
const GREYS = ["#7d8798", "#998b78", "#6f8f8f", "#92809b"]; // unknown voices
const colours = new Map();

const $ = (id) => document.getElementById(id);
const isUnknown = (name) => /^unknown(-\d+)?$/.test(name);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const PLAIN = { Æ: "AE", Đ: "D", Ð: "D", Ħ: "H", Ł: "L", Ø: "O", Œ: "OE", Þ: "TH", "’": "'" }; // these do not decompose

/** Text without case or accents, to search by. */
const folded = (text) => text.normalize("NFKD").toLowerCase().toUpperCase().replace(/\p{Mn}/gu, "").replace(/\P{ASCII}/gu, (letter) => PLAIN[letter] ?? letter);

/** An element with properties and children; strings among the children stay text. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Seconds as m:ss, or h:mm:ss from an hour on. */
function clock(seconds) {
  const whole = Math.floor(seconds + 1e-6);
  const [h, m, s] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  const pad = (value) => String(value).padStart(2, "0");
  return h ? `${h}:${pad(m)}:${pad(s)}` : `${m}:${pad(s)}`;
}

function colour(name) {
  if (isUnknown(name)) return GREYS[Number(name.split("-")[1] ?? 0) % GREYS.length];
  if (!colours.has(name)) colours.set(name, PALETTE[colours.size % PALETTE.length]);
  return colours.get(name);
}

function tinted(node, name) {
  node.style.setProperty("--colour", colour(name));
  return node;
}

function initials(name) {
  if (isUnknown(name)) return "?";
  return name.split(/\s+/).slice(0, 2).map((word) => [...word][0]).join("").toUpperCase();
}

function avatar(name, photo) {
  const face = photo ? element("img", { src: photo, alt: "" }) : initials(name);
  return tinted(element("span", { className: isUnknown(name) ? "avatar unknown" : "avatar", ariaHidden: "true" }, face), name);
}

/** A bar with one coloured part per [name, share]. */
function shareBar(shares) {
  const parts = shares.map(([name, share]) => {
    const part = tinted(element("span"), name);
    part.style.width = `${100 * share}%`;
    return part;
  });
  return element("span", { className: "bar" }, ...parts);
}

/** A row of a `.people` list. Its `update(seconds, total)` shows the talk time. */
function personRow(name, photo, ...extras) {
  const time = element("span", { className: "soft small" });
  const bar = shareBar([[name, 0]]);
  const text = element("div", {}, element("b", { className: "clip", title: name }, name), time, bar);
  const update = (seconds, total) => {
    time.textContent = total ? `${clock(seconds)} · ${percent(seconds / total)}` : "";
    bar.firstChild.style.width = `${total ? (100 * seconds) / total : 0}%`;
  };
  return Object.assign(element("li", { className: "person" }, avatar(name, photo), text, ...extras), { update });
}

const sum = (values) => [...values].reduce((a, b) => a + b, 0);

// One lane per speaker. The browser scrolls a wide, empty element; a canvas the size of the view draws what is in it.
"use strict";

const DOUBTFUL = 0.7; // turns with less confidence are hatched
const RULER = 24, LANE = 34; // pixels, as in theme.css
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400]; // seconds
const CLOSEST = 5; // seconds in view at the highest zoom

const isDoubtful = ({ confidence }) => confidence < DOUBTFUL;
const describe = (turn) =>
  [turn.speaker, `${clock(turn.start)} to ${clock(turn.end)}`, turn.confidence >= 0 && `${percent(turn.confidence)} sure`].filter(Boolean).join(", ") +
  (isDoubtful(turn) ? " (doubtful)" : "");

class Timeline {
  turns = []; // {start, end, speaker, confidence}, by start
  lanes = new Map(); // speaker -> row
  duration = 0;
  time = null; // of the playhead
  picked = null; // a turn, or another stretch
  onSelect = () => {};
  width = 1; // pixels in view, as of the last layout

  /** Fill `card`. `view` seconds are shown at first; `onPick(turn)` follows a click or an arrow key. */
  constructor(card, { view, hint, onPick = () => {} }) {
    Object.assign(this, { view: Math.max(view, CLOSEST), hint, onPick });
    const tool = (text, ariaLabel, onclick) => element("button", { type: "button", title: ariaLabel, ariaLabel, onclick }, text);
    this.canvas = element("canvas");
    this.extent = element("div", {}, this.canvas);
    this.labels = element("ul", { className: "lanes" });
    this.readout = element("p", { className: "soft small", role: "status" }, hint);
    this.scroller = element("div", { className: "scroller", tabIndex: 0, role: "application" }, this.extent);
    this.scroller.ariaLabel = "Timeline. Left and right arrows step through the turns; plus and minus zoom.";
    card.append(
      element("div", { className: "row tools" },
        element("h2", { className: "grow" }, "Timeline"),
        element("span", { className: "soft small" }, element("span", { className: "swatch" }), "doubtful"),
        tool("−", "Zoom out", () => this.zoom(2)),
        tool("+", "Zoom in", () => this.zoom(0.5)),
        tool("All", "Show all of the meeting", () => this.zoom(Infinity))),
      element("div", { className: "timeline" }, this.labels, this.scroller),
      this.readout);
    this.listen();
  }

  listen() {
    const { canvas, scroller } = this;
    new ResizeObserver(() => this.layout()).observe(scroller);
    matchMedia("(prefers-color-scheme: dark)").onchange = scroller.onscroll = () => this.redraw();
    canvas.onclick = (event) => this.pick(this.turnAt(event));
    canvas.onpointermove = (event) => {
      const turn = this.turnAt(event);
      canvas.title = turn ? describe(turn) : "";
      canvas.style.cursor = turn ? "pointer" : "";
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a pinch arrives as Ctrl + wheel
      event.preventDefault();
      this.zoom(Math.exp(Math.max(-0.4, Math.min(0.4, event.deltaY / 100))), event.offsetX / this.width);
    };
    scroller.onkeydown = (event) => {
      const action = {
        ArrowRight: () => this.step(1), ArrowLeft: () => this.step(-1), Enter: () => this.step(0),
        Home: () => this.pick(this.turns[0]), End: () => this.pick(this.turns.at(-1)),
        "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
  }

  get scale() { return this.width / this.view; } // pixels a second
  get left() { return this.scroller.scrollLeft / this.scale; } // the first second in view

  /** `speakers` maps each lane's name to a photo or null. */
  setLanes(speakers) {
    this.lanes = new Map([...speakers.keys()].map((name, row) => [name, row]));
    this.labels.replaceChildren(...[...speakers].map(([name, photo]) =>
      element("li", {}, avatar(name, photo), element("span", { className: "clip", title: name }, name))));
    this.layout();
  }

  /** A view that shows the end keeps showing it as the meeting grows. */
  show(turns, duration) {
    const following = (this.duration - this.left - this.view) * this.scale < 8;
    Object.assign(this, { turns, duration });
    this.layout(following ? duration : this.left);
  }

  layout(left = this.left) {
    this.width = Math.max(Math.floor(this.scroller.getBoundingClientRect().width), 1);
    this.extent.style.width = `${this.scale * Math.max(this.duration, this.view)}px`;
    this.scroller.scrollLeft = left * this.scale;
    this.redraw();
  }

  /** Multiply the seconds in view by `factor`; what lies at the share `anchor` of the width stays there. */
  zoom(factor, anchor) {
    const playhead = this.time === null ? -1 : (this.time - this.left) / this.view;
    anchor ??= playhead >= 0 && playhead <= 1.01 ? playhead : 0.5;
    const fixed = this.left + anchor * this.view;
    this.view = Math.max(CLOSEST, Math.min(this.view * factor, Math.max(this.duration, this.view)));
    this.layout(fixed - anchor * this.view);
  }

  reveal(time) {
    if (time < this.left || time > this.left + this.view) this.layout(time - 0.1 * this.view);
  }

  setTime(time) {
    this.time = time;
    this.redraw();
  }

  /** Mark a stretch, or none, without playing it. */
  select(stretch) {
    this.picked = stretch;
    this.readout.textContent = stretch ? describe(stretch) : this.hint;
    this.redraw();
    this.onSelect(stretch);
  }

  pick(turn) {
    if (!turn) return;
    this.select(turn);
    this.reveal(turn.start);
    this.onPick(turn);
  }

  /** Pick the next turn (1), the previous (-1), or the same stretch again (0). */
  step(by) {
    const { turns, picked } = this, at = turns.indexOf(picked);
    if (!picked || at >= 0) this.pick(turns[Math.max(0, at + by)]);
    else if (by > 0) this.pick(turns.find(({ start }) => start > picked.start));
    else this.pick(by ? turns.findLast(({ start }) => start < picked.start) : picked);
  }

  /** The nearest turn within four pixels of the pointer, in its lane. */
  turnAt({ offsetX, offsetY }) {
    const row = Math.floor((offsetY - RULER) / LANE), time = this.left + offsetX / this.scale;
    let nearest = null, least = 4 / this.scale;
    for (const turn of this.turns) {
      const distance = Math.max(turn.start - time, time - turn.end, 0);
      if (distance < least && this.lanes.get(turn.speaker) === row) [nearest, least] = [turn, distance];
    }
    return nearest;
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, width, scale, left, view } = this;
    const height = RULER + LANE * Math.max(this.lanes.size, 1);
    const style = getComputedStyle(canvas), theme = (name) => style.getPropertyValue(`--${name}`);
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const fill = (paint, x, y, w, h, radius = 0) => {
      pen.fillStyle = paint;
      if (w < 2 * radius || !radius) return pen.fillRect(x, y, w, h);
      pen.beginPath();
      pen.roundRect(x, y, w, h, radius);
      pen.fill();
    };

    for (let y = RULER; y < height; y += LANE) fill(theme("well"), 0, y + 3, width, LANE - 6, 5);
    const tick = TICKS.find((seconds) => seconds * scale >= 64) ?? TICKS.at(-1);
    pen.font = `12px ${style.fontFamily}`;
    for (let time = Math.floor(left / tick) * tick; time < left + view; time += tick) {
      const x = Math.round((time - left) * scale);
      fill(theme("line"), x, 4, 1, height - 7);
      pen.fillStyle = theme("soft");
      if (x + 8 + pen.measureText(clock(time)).width < width) pen.fillText(clock(time), x + 5, 15);
    }

    const hatch = pen.createPattern(stripes(theme("card")), "repeat");
    for (const turn of this.turns) {
      if (turn.end < left || turn.start > left + view) continue;
      const x = Math.max((turn.start - left) * scale, -9), end = Math.min((turn.end - left) * scale, width + 9);
      const box = [x, RULER + LANE * this.lanes.get(turn.speaker) + 5, Math.max(end - x, 1), LANE - 10];
      if (turn === this.picked) fill(theme("ink"), box[0] - 2, box[1] - 2, box[2] + 4, box[3] + 4, 5);
      fill(colour(turn.speaker), ...box, 3);
      if (isDoubtful(turn) && box[2] > 1) fill(hatch, ...box, 3);
    }
    if (this.picked && !this.turns.includes(this.picked)) {
      const { start, end, speaker } = this.picked, row = this.lanes.get(speaker);
      const [y, tall] = row === undefined ? [RULER, height - RULER] : [RULER + LANE * row, LANE];
      const box = [(start - left) * scale, y + 2, (end - start) * scale, tall - 4];
      fill(`${theme("accent")}40`, ...box);
      Object.assign(pen, { strokeStyle: theme("ink"), lineWidth: 2 }).strokeRect(...box);
    }
    if (this.time !== null) fill(theme("ink"), Math.min((this.time - left) * scale, width - 2), RULER - 4, 2, height);
  }
}

function stripes(paint) {
  const tile = new OffscreenCanvas(6, 6), pen = tile.getContext("2d");
  Object.assign(pen, { strokeStyle: paint, lineWidth: 2.2 });
  pen.stroke(new Path2D("M-3 3 3 -3M0 6 6 0M3 9 9 3"));
  return tile;
}

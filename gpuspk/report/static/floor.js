// The room from above: microphones, where each speaker talked, and where everyone is at one moment.
"use strict";

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

class FloorPlan {
  /** `room` is {arrays: [{name, microphones}], people: [{label, moves}]}; a move is [time, x, y], null while absent.
   *  With an `origin`, people are directions from that point, drawn round a dial. */
  constructor(svg, room, turns) {
    this.people = room.people.map(({ label, moves }) => ({ label, moves, turns: turns.filter((turn) => turn.person === label) }));
    this.origin = room.origin;
    this.degrees = [];
    const points = room.origin ? [-0.8, 0.8].map((side) => room.origin.map((axis) => axis + side)) : [
      ...room.arrays.flatMap(({ microphones }) => microphones),
      ...room.people.flatMap(({ moves }) => moves.filter((move) => move[1] !== null).map((move) => move.slice(1))),
    ];
    const edge = (extreme, axis) => points.reduce((best, point) => extreme(best, point[axis]), points[0][axis]);
    const [left, top] = [edge(Math.min, 0) - 0.7, edge(Math.max, 1) + 0.7];
    const [width, height] = [edge(Math.max, 0) + 0.7 - left, top - edge(Math.min, 1) + 0.7];
    const metre = 340 / Math.max(width, height);
    this.at = (x, y) => [(x - left) * metre, (top - y) * metre]; // y points up, as in the meeting file
    svg.setAttribute("viewBox", `0 0 ${width * metre} ${height * metre}`);

    this.markers = shape("g", {});
    const ground = room.origin ? this.dial(metre) : this.grid(left, top, width, height, metre);
    svg.replaceChildren(ground, ...this.places(), ...room.arrays.map((array) => this.array(array)), this.markers);
  }

  grid(left, top, width, height, metre) {
    let d = "";
    const step = 10 ** Math.max(0, Math.ceil(Math.log10(Math.max(width, height) / 40)));
    for (let x = Math.ceil(left); x < left + width; x += step) d += `M${this.at(x, top)}v${height * metre}`;
    for (let y = Math.floor(top); y > top - height; y -= step) d += `M${this.at(left, y)}h${width * metre}`;
    $("grid-step").textContent = step;
    return shape("path", { class: "grid", d });
  }

  dial(metre) {
    const [cx, cy] = this.at(...this.origin);
    const spokes = [0, 45, 90, 135, 180, 225, 270, 315].map((degrees) => {
      const out = (metres) => [cx + metres * metre * Math.cos(degrees * Math.PI / 180), cy - metres * metre * Math.sin(degrees * Math.PI / 180)];
      const [x, y] = out(1.37);
      this.degrees.push(shape("text", { x, y: y + 4 }, `${degrees}°`));
      return shape("path", { class: "grid", d: `M${cx},${cy}L${out(1.2)}` });
    });
    return shape("g", { class: "array" }, ...spokes, ...this.degrees, shape("circle", { cx, cy, r: 4 }));
  }

  /** " (135°)" for a point of the drawing, where people are directions. */
  bearing([x, y]) {
    if (!this.origin) return "";
    const [cx, cy] = this.at(...this.origin);
    return ` (${(Math.round(Math.atan2(cy - y, x - cx) * 180 / Math.PI) + 360) % 360}°)`;
  }

  array({ name, microphones }) {
    const dots = microphones.map(([x, y]) => this.at(x, y));
    const x = sum(dots.map((dot) => dot[0])) / dots.length, y = Math.min(...dots.map((dot) => dot[1])) - 6;
    return shape("g", { class: "array" }, ...dots.map(([cx, cy]) => shape("circle", { cx, cy, r: 1.6 })), shape("text", { x, y }, name));
  }

  /** A disc per speaker and place, with an area that grows with the time talked there. */
  places() {
    const places = [];
    for (const person of this.people) {
      for (const { start, end, speaker } of person.turns) {
        const point = this.position(person, (start + end) / 2);
        if (!point) continue;
        const near = (place) => place.speaker === speaker && Math.hypot(place.point[0] - point[0], place.point[1] - point[1]) < 25;
        const place = places.find(near) ?? places[places.push({ speaker, point, seconds: 0 }) - 1];
        place.seconds += end - start;
      }
    }
    const most = Math.max(...places.map(({ seconds }) => seconds));
    return places.map(({ speaker, point: [cx, cy], seconds }) =>
      shape("circle", { class: "place", cx, cy, r: 6 + 24 * Math.sqrt(seconds / most), fill: colour(speaker) },
        shape("title", {}, `${speaker} talked here${this.bearing([cx, cy])} for ${clock(seconds)}`)));
  }

  position({ moves }, time) {
    const move = moves.findLast(([since]) => since <= time);
    return move && move[1] !== null ? this.at(move[1], move[2]) : null;
  }

  show(time) {
    const drawn = [];
    this.markers.replaceChildren(...this.people.flatMap((person) => {
      const point = this.position(person, time);
      if (!point) return [];
      if (this.origin) { // voices from one direction, such as a loudspeaker's, queue up toward the array
        const before = drawn.filter(([x, y]) => Math.hypot(x - point[0], y - point[1]) < 25).length;
        drawn.push([...point]);
        this.at(...this.origin).forEach((middle, axis) => point[axis] = middle + (point[axis] - middle) * 0.5 ** before);
      }
      const turn = person.turns.findLast(({ start }) => start <= time) ?? person.turns[0];
      const talking = turn && turn.start <= time && time < turn.end;
      const fill = turn ? colour(turn.speaker) : GREYS[0];
      return shape("g", { class: talking ? "marker talking" : "marker", transform: `translate(${point})` },
        shape("circle", { class: "ring", r: 14, stroke: fill }),
        shape("circle", { r: 9, fill }),
        shape("text", { y: 28 }, turn ? turn.speaker : "silent"));
    }));
    this.makeWay();
  }

  /** A degree label gives way to a name. */
  makeWay() {
    const names = [...this.markers.querySelectorAll("text")];
    for (const label of this.degrees) {
      const own = label.getBoundingClientRect();
      const covers = ({ left, right, top, bottom }) => left < own.right && own.left < right && top < own.bottom && own.top < bottom;
      label.setAttribute("visibility", names.some((name) => covers(name.getBoundingClientRect())) ? "hidden" : "visible");
    }
  }
}

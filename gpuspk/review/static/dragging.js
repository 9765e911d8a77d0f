// Dragging on the timeline with a mouse or a pen. A finger scrolls it instead.
"use strict";

const GRIP = 5; // pixels from an edge within which it is taken, and that a drag must cover

/** An edge of the chosen turn calls `trim(side, time)` and at last `moved()`; any other drag `selected(stretch)`. */
function dragOn(timeline, { trim, moved, selected }) {
  const { canvas } = timeline, { onclick, onpointermove } = canvas;
  const timeAt = ({ offsetX }) => +Math.max(0, Math.min(timeline.left + offsetX / timeline.scale, timeline.duration)).toFixed(2);
  const laneAt = ({ offsetY }) => [...timeline.lanes.keys()][Math.floor((offsetY - RULER) / LANE)];
  let drag = null, dragged = false;

  function edgeAt(event) {
    const { picked, turns, scale } = timeline;
    if (!turns.includes(picked) || picked.speaker !== laneAt(event)) return;
    const away = (side) => Math.abs(picked[side] - timeAt(event)) * scale;
    const side = away("start") < away("end") ? "start" : "end";
    if (away(side) <= GRIP) return side;
  }

  canvas.onpointerdown = (event) => {
    dragged = false;
    if (event.button || event.pointerType === "touch") return;
    drag = { x: event.offsetX, time: timeAt(event), speaker: laneAt(event), side: edgeAt(event) };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) {
      onpointermove(event);
      if (edgeAt(event)) canvas.style.cursor = "ew-resize";
    } else if ((dragged ||= Math.abs(event.offsetX - drag.x) > GRIP)) {
      const times = [drag.time, timeAt(event)];
      if (drag.side) trim(drag.side, times[1]);
      else timeline.select({ start: Math.min(...times), end: Math.max(...times), speaker: drag.speaker });
    }
  };
  canvas.onpointerup = () => {
    if (drag && dragged) drag.side ? moved() : selected(timeline.picked);
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onclick = (event) => dragged || onclick(event);
}

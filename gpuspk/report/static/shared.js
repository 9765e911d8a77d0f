// The sound inside a shared report. Browsers refuse a long `data:` address, so it becomes a blob.
"use strict";

{
  const text = $("sound").textContent, parts = [], PART = 1 << 20;
  for (let first = 0; first < text.length; first += PART) {
    const binary = atob(text.slice(first, first + PART));
    parts.push(new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index)));
  }
  data.recording.url = URL.createObjectURL(new Blob(parts, { type: "audio/webm" }));
  $("sound").remove();
}

// Requests to the server that served the page.
"use strict";

async function api(method, path, body) {
  const json = body && !(body instanceof Blob);
  const request = { method, body: json ? JSON.stringify(body) : body, headers: json ? { "Content-Type": "application/json" } : {} };
  const response = await fetch(new URL(`../api/${path}`, api.address), request).catch(() => {
    throw new Error("The server does not answer. Is gpuspk still running?");
  });
  const answer = await response.json().catch(() => ({}));
  const refusal = typeof answer.detail === "string" ? answer.detail : `The server refused: ${response.statusText}.`;
  if (!response.ok) throw Object.assign(new Error(refusal), { status: response.status });
  return answer;
}
api.address = document.currentScript.src;

/** Show a message in its place, or hide that. */
function say(place, text = "") {
  if (place.textContent !== text) place.textContent = text; // or else it would be read out again
  place.hidden = !text;
}

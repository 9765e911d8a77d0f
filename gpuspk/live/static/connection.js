// Sockets to the server; docs/live.md has the protocol.
"use strict";

const BACKLOG = 1500; // blocks kept while the connection is down: five minutes

/** Sends the microphone to `ws/<path>`. `handlers` has a function per type of message, and `closed(reason, final)`. */
class Stream {
  queue = [];
  stopped = false;
  take = (block) => this.send(block);

  constructor(path, query, handlers) {
    Object.assign(this, { path, query, handlers });
  }

  async start() {
    this.query.rate = await microphone.take(this.take);
    if (this.stopped) this.mute();
    else this.connect();
  }

  connect() {
    const url = new URL(`ws/${this.path}?${new URLSearchParams(this.query)}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.socket = new WebSocket(url));
    let reason;
    socket.onopen = () => this.queue.splice(0).forEach((message) => socket.send(message));
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "error") reason = message.message;
      if (!this.stopped) this.handlers[message.type]?.(message);
    };
    socket.onclose = ({ code }) => this.stopped || this.handlers.closed(reason, code === 1008);
  }

  send(message) {
    if (!(message instanceof Float32Array)) message = JSON.stringify(message);
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(message);
    else if (this.queue.length < BACKLOG) this.queue.push(message);
  }

  mute() {
    microphone.release(this.take);
  }

  stop() {
    this.stopped = true;
    this.mute();
    this.socket?.close();
  }
}

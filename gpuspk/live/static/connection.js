// Sockets to the server; docs/live.md has the protocol.
"use strict";

const BACKLOG = 300; // seconds of audio that wait for the server, at most
const AHEAD = 5; // seconds that are on their way at once
const RESERVE = 10; // seconds that are kept after the server has confirmed them, should it be killed before it saves
const PATIENCE = 5000; // milliseconds without an answer, after which a link counts as stalled

const isAudio = (message) => message instanceof Float32Array;

/** Sends the microphone to `ws/<path>`. `handlers` has a function per type of message, and `closed(reason, final)`. */
class Stream {
  queue = [];
  stopped = false;
  muted = false;
  take = (block) => this.send(block);

  constructor(path, query, handlers) {
    Object.assign(this, { path, query, handlers });
  }

  async start() {
    this.muted = false;
    const rate = await microphone.take(this.take);
    if (this.muted) microphone.release(this.take);
    this.query.rate ??= rate;
    if (!this.stopped && !this.socket) this.connect();
  }

  connect() {
    const url = new URL(`ws/${this.path}?${new URLSearchParams(this.query)}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.socket = new WebSocket(url)), isCurrent = () => !this.stopped && socket === this.socket;
    let reason;
    socket.onopen = () => this.flush();
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "error") reason = message.message;
      if (isCurrent()) this.receive(message);
    };
    socket.onclose = ({ code }) => isCurrent() && this.closed(reason, code === 1008);
  }

  receive(message) {
    this.handlers[message.type]?.(message);
  }

  closed(reason, final) {
    this.handlers.closed(reason, final);
  }

  send(message) {
    this.queue.push(message);
    this.flush();
  }

  flush() {
    if (this.socket?.readyState === WebSocket.OPEN) for (const message of this.queue.splice(0)) this.transmit(message);
  }

  transmit(message) {
    this.socket.send(isAudio(message) ? message : JSON.stringify(message));
  }

  mute() {
    this.muted = true;
    microphone.release(this.take);
  }

  stop() {
    this.stopped = true;
    this.mute();
    this.socket?.close();
  }
}

/**
 * The stream of a meeting. It keeps every message until the server has confirmed it, and reconnects by itself, so
 * `closed` is only called for a refusal. `link()` is called whenever `down`, `waiting` or `lost` may have changed.
 */
class MeetingStream extends Stream {
  queue = []; // of {message, at}, where `at` counts the bytes of audio before it
  next = 0; // the first in the queue that this socket has not sent
  bytes = 0; // of audio: all that was queued,
  confirmed = 0; // that the server has,
  dropped = 0; // and that it will never get
  base = null; // the server's count of bytes where ours is 0
  joined = false; // whether this socket has been greeted
  down = false;
  answered = performance.now(); // when the server last spoke or owed nothing

  constructor(id, handlers) {
    super("listen", id ? { meeting: id } : {}, handlers);
    this.watch = setInterval(() => this.check(), 500);
  }

  seconds(bytes) { return bytes / 4 / (this.query.rate ?? 1); }
  get waiting() { return this.seconds(this.bytes - this.confirmed); }
  get lost() { return this.seconds(this.dropped); }

  connect() {
    const stalled = this.socket;
    Object.assign(this, { joined: false, answered: performance.now() });
    super.connect();
    stalled?.close();
  }

  check() {
    const isOwed = this.socket && (!this.joined || this.muted || this.waiting > 0);
    if (!isOwed) this.answered = performance.now();
    const silence = performance.now() - this.answered;
    if (silence > (this.socket?.readyState === WebSocket.CLOSED ? 1000 : PATIENCE)) {
      this.down = true;
      this.connect();
    }
    this.handlers.link();
  }

  closed(reason, final) {
    if (final) return super.closed(reason, final);
    Object.assign(this, { joined: false, down: true, answered: performance.now() });
    this.handlers.link();
  }

  receive(message) {
    this.answered = performance.now();
    if (message.type === "meeting" && !this.joined) this.join(message);
    if (this.joined && "received" in message) this.confirmed = message.received - this.base;
    while (this.next && this.seconds(this.confirmed - this.queue[0].at) > RESERVE) {
      this.queue.shift();
      this.next--;
    }
    this.flush();
    super.receive(message);
  }

  /** Go on from the first message that the server lacks. */
  join({ id, received }) {
    const sent = this.queue[this.next]?.at ?? this.bytes;
    const has = this.base === null || received - this.base > sent ? this.confirmed : received - this.base;
    this.next = this.queue.findLastIndex(({ at }) => at < has) + 1;
    const from = this.queue[this.next]?.at ?? this.bytes;
    this.dropped += from - has;
    Object.assign(this, { base: received - from, joined: true, down: false });
    this.query.meeting = id;
  }

  send(message) {
    const size = isAudio(message) ? message.byteLength : 0;
    if (size && this.waiting >= BACKLOG) this.dropped += size;
    else {
      this.queue.push({ message, at: this.bytes });
      this.bytes += size;
    }
    this.flush();
  }

  flush() {
    if (!this.joined || this.socket.readyState !== WebSocket.OPEN) return;
    while (this.next < this.queue.length && this.seconds(this.queue[this.next].at - this.confirmed) < AHEAD) {
      this.transmit(this.queue[this.next++].message);
    }
  }

  stop() {
    clearInterval(this.watch);
    super.stop();
  }
}

import { createServer } from "node:http";
import { listen } from "../lambda/listen.js";

/** The service on loopback that a crowd of runs calls. */
export class Downstream {
  host = "";
  requests = 0;
  /** The most requests that were waiting for a reply at one time. */
  mostHeld = 0;
  #held = 0;
  #server;

  /** @param {number | undefined} replyMs how long a reply takes; without it, none ever comes */
  constructor(replyMs) {
    this.#server = createServer((_, reply) => {
      this.requests++;
      this.#held++;
      this.mostHeld = Math.max(this.mostHeld, this.#held);
      reply.on("close", () => this.#held--);
      if (replyMs === undefined) return;
      setTimeout(() => reply.setHeader("content-type", "application/json").end('{"done": false}'), replyMs);
    });
  }

  async start() {
    this.host = await listen(this.#server);
  }

  /** Fails the calls in hand, so that the server need not wait for them when it stops. */
  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}

// Loaded before a server that would listen on every address: gives it a free port on loopback, and prints that.
import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    console.error(`listening on http://127.0.0.1:${this.address().port}/mcp`);
  });
};

// A stand-in for the network between a browser and the gateway, which can fail without a word.

import { once } from "node:events";
import { connect, createServer } from "node:net";

export async function startCable(test, gateway) {
  const sockets = [];
  let isCut = false;
  const server = createServer((near) => {
    if (isCut) return near.destroy();
    const far = connect(gateway.port, "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    /** Nothing more gets through the open connections, not even their close. */
    cut() {
      isCut = true;
      for (const socket of sockets) socket.unpipe().pause();
    },
    /** The old connections turn out to be dead, and new ones work. */
    mend() {
      isCut = false;
      for (const socket of sockets.splice(0)) socket.destroy();
    },
  };
}

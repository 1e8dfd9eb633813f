// Node before 22.21 has no NODE_USE_ENV_PROXY, and no way to give `fetch` a proxy but this.
// Every Node process loads this file, so modules are required only when they are needed.
"use strict";

const PROXY_PORT = Number("%PORT%");
/** Where undici, which is behind `fetch`, keeps the agent that makes its connections. */
const AGENT = Symbol.for("undici.globalDispatcher.1");

/**
 * Opens a connection through the proxy.
 * @param {{ hostname: string, port: string, protocol: string, servername?: string | null }} target
 * @param {(error: Error | null, socket?: import("net").Socket) => void} done
 * @returns {void}
 */
function connect({ hostname, port, protocol, servername }, done) {
  const secure = protocol === "https:";
  const host = hostname.replace(/^\[|\]$/g, "");
  const path = `${host.includes(":") ? `[${host}]` : host}:${port || (secure ? 443 : 80)}`;
  const options = { host: "127.0.0.1", port: PROXY_PORT, method: "CONNECT", path, agent: false };
  const request = require("http").request(options);
  request.on("error", done).on("connect", (response, socket) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      done(new Error(response.statusMessage));
    } else if (secure) {
      const name = servername || (require("net").isIP(host) ? undefined : host);
      const tls = require("tls").connect({ socket, host, servername: name });
      tls.once("error", done).once("secureConnect", () => done(null, tls.off("error", done)));
    } else {
      done(null, socket);
    }
  });
  request.end();
}

const direct = globalThis.fetch;
const isBuiltIn = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
if (typeof direct === "function" && !isBuiltIn && process.release.name === "node") {
  let isInstalled = false;
  globalThis.fetch = function fetch(...args) {
    // This loads undici, which installs its own agent. One that the program has set stays.
    void new Headers();
    /** @type {(new (options: { connect: typeof connect }) => object) | undefined} */
    const Agent = Reflect.get(globalThis, AGENT)?.constructor;
    if (!isInstalled && Agent?.name === "Agent") {
      isInstalled = Reflect.set(globalThis, AGENT, new Agent({ connect }));
    }
    return direct(...args);
  };
}

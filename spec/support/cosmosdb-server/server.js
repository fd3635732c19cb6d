// node server.js CERTIFICATE KEY: the local Cosmos server on free loopback ports. It prints its
// endpoints. The package's own command listens on every interface and closes each connection.
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const { createHttpServer, createHttpsServer } = require("@vercel/cosmosdb-server");

async function listen(server, origin) {
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `${origin}:${server.address().port}`;
}

const [cert, key] = process.argv.slice(2).map((path) => readFileSync(path));
Promise.all([
  listen(createHttpServer({ keepAlive: true }), "http://127.0.0.1"),
  listen(createHttpsServer({ keepAlive: true, cert, key }), "https://localhost"),
]).then((endpoints) => console.log(endpoints.join(" ")));

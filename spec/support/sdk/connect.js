// A client of the official SDK that stays on the given endpoint.
globalThis.crypto ??= require("node:crypto").webcrypto; // Debian 12's Node 18 lacks this global
const { CosmosClient } = require("@azure/cosmos");

module.exports = (connectionString) =>
  new CosmosClient({ connectionString, connectionPolicy: { enableEndpointDiscovery: false } });
